"""`Fit`, which labels a `FittedModel`'s results and delegates their computation."""

from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from metareg.regression.fitted import FittedModel
from metareg.regression.frames import build_frame
from metareg.regression.inference.hypotheses import WaldTest, run_term_tests, run_wald_test
from metareg.regression.output.summary import summarise_fit
from metareg.regression.prediction import predict_estimable_rows
from metareg.regression.row_table import build_influence_table, build_row_table
from metareg.regression.steps.description import build_step_table
from metareg.support.arrays import MAX_COLUMNS, Floats, check_size
from metareg.support.designs import build_diagonal
from metareg.support.files import FilePath, write_text
from metareg.support.pages import Document, format_count
lazy from metareg.regression.output.plots import plot_fit

_BOUNDS = pd.Index(["lower", "upper"])  # Built once, since that is slow


class Fit:
    """A regression fitted without its outliers, as `metareg.fit` returns it.

    Results are in the units of the input, and carry its row and column labels.

    Parameters
    ----------
    fitted : FittedModel
        The numeric results, which this class labels.

    Attributes
    ----------
    method : str
        The method that was used. ``"auto"`` becomes ``"lts"`` or ``"sparse-lts"``.
    family : str
        The response's distribution.
    has_own_coefficients : bool
        False if the method is a problem that defines no `coefficients`, and so only selects rows.
    cov : str
        The kind of standard errors.
    settings : dict
        Its settings, such as `h`, including those chosen from the data.
    coefficients : ndarray
        The values of `params`.
    outlier_mask, suspect_mask : ndarray of bool
        For each input row, whether it is among `outliers`, or among `suspects`.
    scale : float
        The residual standard deviation with the rows' final weights, or the S-scale of ``"mm"``;
        0 for an exact fit. A raw fit's is corrected for trimming. With `family`, the square root of
        the dispersion.
    df_resid : float
        The residual degrees of freedom.
    exact : bool
        Whether all rows but the outliers lie exactly on the fitted plane.
    raw : Result or None
        The search's result before reweighting, over the complete rows. None for OLS and the lasso.
    path : PenaltyPath or None
        The penalties tried, if λ was chosen from the data.

    Examples
    --------
    >>> from metareg import datasets, fit
    >>> result = fit(*datasets.load("wood"))
    >>> result
    <Fit by lts: 4 outliers in 20 rows; see .summary()>
    >>> result.rows.status[3]
    'outlier'
    """

    def __init__(self, fitted: FittedModel) -> None:
        self._fitted, self.data, estimate = fitted, fitted.data, fitted.estimate
        self.method, self.settings = estimate.method, fitted.settings
        self.raw, self.path, self.exact = estimate.raw, estimate.path, fitted.exact
        self.family = fitted.inputs.family.name if fitted.inputs.family else "gaussian"
        self.cov, self.lags = fitted.dependence.cov, fitted.dependence.lags
        self.coefficients, self.scale = fitted.coefficients, fitted.scale
        self.outlier_mask, self.suspect_mask = fitted.outlier_mask, fitted.suspect_mask
        self.df_resid, self.has_own_coefficients = fitted.df_resid, estimate.has_own_coefficients

    def __repr__(self) -> str:
        outliers = format_count(int(self.outlier_mask.sum()), "outlier")
        return f"<Fit by {self.method}: {outliers} in {len(self.data.y):,} rows; see .summary()>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def params(self) -> pd.Series:
        """The coefficients, intercept first. A redundant or unselected predictor's is 0."""
        return pd.Series(self.coefficients.copy(), self._fitted.terms, name="coefficient")

    @property
    def bse(self) -> pd.Series:
        """Standard errors. They are missing for the lasso, sparse LTS, wide data and a raw fit.

        So they are for a problem whose coefficients are not least squares.
        A coefficient that rests on one cluster has no clustered error, and `notes` names it.
        """
        return pd.Series(self._fitted.standard_errors, self._fitted.terms, name="std_error")

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values of the t-tests that each coefficient is 0."""
        return pd.Series(self._fitted.p_values, self._fitted.terms, name="p_value")

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Compute the coefficients' confidence intervals from the t distribution.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level, from 0.5 to 1.

        Returns
        -------
        DataFrame
            The columns `lower` and `upper`, by term. They are missing wherever `bse` is.
        """
        bounds = self._fitted.compute_confidence_bounds(level)
        return build_frame(bounds, self._fitted.terms, _BOUNDS)

    @property
    def table(self) -> pd.DataFrame:
        """Each term's coefficient, standard error, t, p-value and 95% interval."""
        columns = [self.params, self.bse, (self.params / self.bse).rename("t"), self.pvalues]
        return pd.concat([*columns, self.conf_int()], axis=1)

    def cov_params(self) -> pd.DataFrame:
        """Compute the covariance of the coefficients.

        Returns
        -------
        DataFrame
            By term on both axes. It is missing wherever `bse` is.
        """
        covariance = self._fitted.require_covariance()
        check_size(len(covariance.df) ** 2)
        matrix = covariance.compute_matrix(build_diagonal(np.ones(len(covariance.df))))
        matrix[covariance.df == 0] = matrix[:, covariance.df == 0] = np.nan
        return pd.DataFrame(matrix, self._fitted.terms, self._fitted.terms)

    def wald_test(self, hypothesis: Any) -> WaldTest:
        """Test a linear hypothesis about the coefficients, with this fit's covariance.

        Parameters
        ----------
        hypothesis : str, list of str, array-like or tuple
            Equations in the terms' names, such as ``"a = b"`` or ``"a = 0, 2 * b + c = 1"``. Or a
            matrix R for Rβ = 0, or a tuple of R and r for Rβ = r.

        Returns
        -------
        WaldTest
            The F `statistic`, its degrees of freedom `df` and `df_resid`, and its `p_value`.
        """
        covariance = self._fitted.require_covariance()
        return run_wald_test(hypothesis, self._fitted.terms, self.coefficients, covariance)

    def anova(self) -> pd.DataFrame:
        """Test for each term that all its coefficients are 0, given all other terms.

        Returns
        -------
        DataFrame
            By term: `df`, the Wald F `statistic` and its `p_value`. A factor is one term. One
            with more than 2,000 coefficients is not tested.
        """
        covariance, terms = self._fitted.require_covariance(), self.data.columns_by_term
        return run_term_tests(
            terms, self._fitted.slope_start, self.coefficients, covariance, MAX_COLUMNS
        )

    @property
    def redundant(self) -> list[Any]:
        """The predictors dropped for being constant, or explained by factors and earlier ones."""
        return self._fitted.redundant

    @property
    def selected(self) -> list[Any]:
        """The predictors whose coefficient is not 0."""
        return [self.data.names[j] for j in np.flatnonzero(self._fitted.slopes)]

    @property
    def steps(self) -> pd.DataFrame:
        """The level shifts that ``steps=True`` found, by the label of each new level's first row.

        `size` has a `std_error` and the 95% interval from `lower` to `upper`. `earliest` and
        `latest` bound a 95% interval for that row. The search chose it, so there is no p-value.
        """
        return build_step_table(self._fitted)

    @property
    def outliers(self) -> pd.Index:
        """The labels of the outliers, which are excluded from the fit.

        A raw fit excludes n − h rows, of which only those with |t| above 2.5 are outliers. The
        others have the status "trimmed" in `rows`.
        """
        return self.data.labels[self.outlier_mask]

    @property
    def suspects(self) -> pd.Index:
        """The labels of the borderline rows, which stay in the fit with less weight."""
        return self.data.labels[self.suspect_mask]

    @property
    def dropped_rows(self) -> pd.Index:
        """The labels of the rows left out beforehand: for a missing value, or by the user."""
        return self.data.labels[~self.data.used]

    @property
    def resid(self) -> pd.Series:
        """Each input row's residual. It is missing for `dropped_rows`."""
        residuals = self._fitted.expand_rows(self._fitted.residuals)
        return pd.Series(residuals, self.data.labels, name="residual")

    @property
    def fittedvalues(self) -> pd.Series:
        """Each input row's fitted value, or probability. It is missing for `dropped_rows`."""
        values = self._fitted.expand_rows(self._fitted.fitted_values)
        return pd.Series(values, self.data.labels, name="fitted")

    @property
    def rsquared(self) -> float:
        """R² with each row's final weight. It is centred if the design spans a constant.

        With `family`, it is the fraction of the deviance that the predictors explain.
        """
        return self._fitted.rsquared

    @property
    def rows(self) -> pd.DataFrame:
        """Every input row's status, residual and weight, and each outlier's erroneous cell.

        `t` is the residual from the fit without the row, over the scale modelled there (for
        ``"mm"``, the residual over the scale), and `p_value` is not adjusted for the number of
        rows. Weighted least squares with `weight` gives the coefficients, unless they are
        penalised. `column` names the cell that is most probably in error, which holds `value` where
        `expected` was expected, and `hint` says what kind of error it may be.
        """
        return build_row_table(self._fitted)

    def predict(
        self,
        new: Any = None,
        interval: Literal["confidence", "prediction"] | None = None,
        level: float = 0.95,
        *,
        weights: Any = None,
        offset: Any = None,
        trials: Any = None,
        which: Literal["mean", "linear"] = "mean",
    ) -> Any:
        """Predict the response, with an interval if asked.

        Parameters
        ----------
        new : array-like or DataFrame, optional
            New rows with the same predictors. By default the rows that were fitted. A row with a
            missing value gets a missing prediction. So does, with a warning, a row that violates
            the linear dependency that made a predictor `redundant`.
        interval : {"confidence", "prediction"}, optional
            Add an interval for the mean response, or for a new observation.
        level : float, default 0.95
            The interval's level, from 0.5 to 1.
        weights, offset, trials : array-like or str, optional
            The new rows' values of these inputs, or their columns. A fit that was given one needs
            it here too, and finds a named column by itself. Only prediction intervals use weights
            and trials.
        which : {"mean", "linear"}, default "mean"
            With `family`: the probability or expected count, or else the linear predictor.

        Returns
        -------
        Series, ndarray or DataFrame
            A Series for a pandas frame or the fitted rows, and otherwise an array. With `interval`,
            a frame of `prediction`, `lower` and `upper`.
        """
        by_row = {"weights": weights, "offset": offset, "trials": trials}
        return predict_estimable_rows(self._fitted, new, interval, level, which, **by_row)

    @property
    def notes(self) -> list[str]:
        """Violated assumptions and rows that no other row can check, each with a remedy."""
        return self._fitted.notes

    @property
    def leverage(self) -> pd.DataFrame:
        """Each row's robust distance in the predictors, its cutoff, and the kind of point.

        A far row is "bad leverage" if it is an outlier, "doubtful leverage" if it is a suspect or
        its t is beyond 2.5, and otherwise "good leverage".
        """
        return self._fitted.leverage

    @cached_property
    def influence(self) -> pd.DataFrame:
        """Each row's `hat` value, `cooks_d`, `dffits`, and DFBETAS as `dfb_` and a term's name.

        They compare the fit that gives the row its full weight with the fit without it, while the
        other rows keep their weights. So an outlier's say what it would do if it were put back.
        The intercepts of an absorbed factor get no DFBETAS.
        """
        return build_influence_table(self._fitted)

    @property
    def vif(self) -> pd.Series:
        """Variance inflation factors of the predictors in the fit, without the outliers.

        They allow for an absorbed factor, whose dummies get none.
        """
        return pd.Series(
            self._fitted.vif, self._fitted.terms[self._fitted.slope_start :], name="vif"
        )

    @property
    def gvif(self) -> pd.Series:
        """One VIF for each term, such as a factor: the generalised VIF to the power 1/df."""
        terms = self.data.columns_by_term
        index = pd.Index(list(terms), object, tupleize_cols=False)
        return pd.Series(map(self._fitted.compute_gvif, terms.values()), index, float, "gvif")

    @property
    def condition_number(self) -> float:
        """λmax / λmin of the fitted predictors' correlation matrix, without the outliers.

        With an absorbed factor, the correlations are those within its levels.
        """
        return self._fitted.collinearity.condition_number

    @cached_property
    def ols(self) -> Fit | None:
        """The least-squares fit to all complete rows, or None if the predictors are too many.

        With `family`, it is maximum likelihood.
        """
        return None if self._fitted.ols is None else Fit(self._fitted.ols)

    def summary(self) -> Document:
        """Summarise the outliers, coefficients and diagnostics.

        Returns
        -------
        Document
            A string that a notebook shows as HTML tables.
        """
        return summarise_fit(self._fitted)

    def plot(self, kind: str | None = None, predictors: Any = None) -> Figure:
        """Draw the diagnostic plots.

        Parameters
        ----------
        kind : str, optional
            ``"index"`` and ``"fitted"`` draw residuals by row and by fitted value, ``"qq"`` a
            Q-Q plot, and ``"map"`` residuals against robust distances; by default these four. With
            `family`, ``"response"`` against the linear predictor and ``"binned"`` residuals replace
            the middle two. For each predictor: ``"data"`` with the fit, ``"residuals"``, or the
            ``"added"``-variable plot. ``"path"`` is the penalty path, and ``"steps"`` the levels.
        predictors : str or list of str, optional
            The columns to draw for ``"data"`` and ``"residuals"``, or the coefficients for
            ``"added"``. By default all, if they are at most 12.

        Returns
        -------
        matplotlib.figure.Figure
            The plot, with `savefig` and `show`.
        """
        return plot_fit(self._fitted, kind, predictors)

    def report(self, path: FilePath) -> Path:
        """Write the summary and the plots as one HTML file.

        Parameters
        ----------
        path : str or path-like
            The file to write.

        Returns
        -------
        Path
            The file written.
        """
        return write_text(path, summarise_fit(self._fitted, report=True).render_html())


def extract_linear_predictor(fit: Fit, predictor_count: int) -> Floats:
    """Return the constant for new rows, which includes any steps, and the predictors' slopes."""
    is_slope = np.zeros(len(fit.coefficients), dtype=bool)
    is_slope[int(fit.data.fit_intercept) :][:predictor_count] = True
    constants = fit.coefficients[~is_slope]
    if fit.data.steps is not None:  # Any trend comes last, and is 0 in new rows.
        constants = constants[: len(constants) - fit.data.steps.trend_degree]
    return np.append(constants.sum(), fit.coefficients[is_slope])
