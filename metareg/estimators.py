"""scikit-learn estimators, each a wrapper of `metareg.fit`."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from metareg.problems import CRITERIA
from metareg.regression import fit
from metareg.regression.result import extract_linear_predictor
from metareg.support.arrays import Floats
from metareg.support.checks import check_choice
from metareg.support.families import BINOMIAL, POISSON

#: For scikit-learn's ``check_estimator(..., expected_failed_checks=EXPECTED_FAILED_CHECKS)``
EXPECTED_FAILED_CHECKS = {
    "check_sample_weight_equivalence_on_dense_data": "Weights are precisions, not frequencies."
}


class _Estimator(BaseEstimator):
    """The call of `metareg.fit` that all estimators share. A subclass sets `_method`."""

    _method = "auto"

    def _fit_arrays(self, X: Floats, y: Any, weights: Any, **options: Any) -> Self:
        options |= self.get_params(deep=False)
        method, seed = options.pop("criterion", self._method), options.pop("random_state")
        check_choice("criterion", method, CRITERIA if hasattr(self, "criterion") else [method])
        if seed is not None and not isinstance(seed, Integral):
            seed = int(np.random.default_rng(seed).integers(2**31))
        weights = weights if weights is None or np.isscalar(weights) else np.asarray(weights)
        self.result_ = fit(X, y, method, seed, weights=weights, **options)
        if hasattr(self, "feature_names_in_"):
            self.result_.data.names[: X.shape[1]] = self.feature_names_in_
        coefficients = extract_linear_predictor(self.result_, X.shape[1])
        self.intercept_: Any = float(coefficients[0])
        self.coef_ = coefficients[1:]
        self.outlier_mask_, self.scale_ = self.result_.outlier_mask, self.result_.scale
        return self

    def _compute_linear_predictor(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        predictors = validate_data(self, X, dtype=np.float64, reset=False)
        return predictors @ np.ravel(self.coef_) + self.intercept_


class _Regressor(RegressorMixin, _Estimator):
    """The `fit` and `predict` of a linear model."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the outliers, and fit the regression without them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The predictors, without an intercept column or missing values.
        y : array-like of shape (n_samples,)
            The response.
        sample_weight : array-like of shape (n_samples,), optional
            The rows' precisions, as in R, not frequency weights. 0 excludes a row.

        Returns
        -------
        self
            The fitted estimator.
        """
        predictors, y = validate_data(
            self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2
        )
        return self._fit_arrays(predictors, y, sample_weight)

    def predict(self, X: ArrayLike) -> Floats:
        """Predict the response.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The predictors.

        Returns
        -------
        ndarray of shape (n_samples,)
            ``X @ coef_ + intercept_``.
        """
        return self._compute_linear_predictor(X)


class RobustRegressor(_Regressor):
    """The default fit: LTS, or sparse LTS for wide data, refitted without the outliers.

    Parameters
    ----------
    ridge : float or "auto", default 0
        The ridge penalty on the standardised slopes. "auto" maximises the marginal likelihood.
    fit_intercept : bool, default True
        Whether to fit an intercept.
    random_state : int, RandomState, Generator or None, default 0
        Seeds the search. The same integer gives the same fit.
    noise : {"auto", "normal"}, optional
        The inliers' noise model. "auto", the default, selects it from the data. "normal" is
        Gaussian and homoscedastic.
    cov : {"robust", "classical"}, default "robust"
        The kind of standard errors in `result_`.
    reweight : bool, default True
        False gives the raw estimator: the fit to the rows that the search keeps.
    select : bool, default False
        Whether to select the predictors too. A deselected one has a slope of 0.
    steps : bool, default False
        Whether to find level shifts too, in rows that are in time order. See ``result_.steps``.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The slopes.
    intercept_ : float
        The intercept, or 0 without one. With `steps`, it is that of the last level.
    outlier_mask_ : ndarray of bool, shape (n_samples,)
        True for the training rows that were excluded as outliers.
    scale_ : float
        The residual standard deviation of the inliers.
    result_ : Fit
        The full result, with inference, diagnostics and plots.

    Notes
    -----
    Minimises the sum of the h smallest squared residuals, classifies each row by a leave-one-out
    fit, and refits without the outliers. If there are too many predictors for the number of rows
    and `ridge` is 0, it adds a lasso penalty, as `SparseLTSRegressor` does. The search is shorter
    than that of `LTSRegressor`.

    References
    ----------
    Rousseeuw (1984). Least median of squares regression. JASA 79:871-880.

    Examples
    --------
    >>> from metareg import datasets
    >>> model = RobustRegressor().fit(*datasets.load("hbk"))
    >>> model.outlier_mask_.nonzero()[0].tolist()
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    """

    def __init__(
        self,
        ridge: float | str = 0,
        fit_intercept: bool = True,
        random_state: Any = 0,
        noise: str | None = None,
        cov: str = "robust",
        reweight: bool = True,
        select: bool = False,
        steps: bool = False,
    ) -> None:
        self.select, self.steps = select, steps
        self.ridge, self.fit_intercept, self.random_state = ridge, fit_intercept, random_state
        self.noise, self.cov, self.reweight = noise, cov, reweight


class LTSRegressor(_Regressor):
    """Reweighted least trimmed squares (LTS).

    Parameters
    ----------
    h : int or float, optional
        The number of rows that trimming keeps, or as a float up to 1.0 their fraction. By default
        ⌊(n + q + 1)/2⌋, for n rows and q coefficients.
    ridge : float or "auto", default 0
        The ridge penalty on the standardised slopes. "auto" maximises the marginal likelihood.
    optimizer : str or callable, optional
        The optimizer that searches the subsets of rows, as for `metareg.minimize`.
    fit_intercept : bool, default True
        Whether to fit an intercept.
    random_state : int, RandomState, Generator or None, default 0
        Seeds the search. The same integer gives the same fit.
    noise : {"auto", "normal"}, optional
        The inliers' noise model. "auto", the default, selects it from the data. "normal" is
        Gaussian and homoscedastic.
    cov : {"robust", "classical"}, default "robust"
        The kind of standard errors in `result_`.
    reweight : bool, default True
        False gives the raw estimator: the fit to the rows that the search keeps.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The slopes.
    intercept_ : float
        The intercept, or 0 without one.
    outlier_mask_ : ndarray of bool, shape (n_samples,)
        True for the training rows that were excluded as outliers.
    scale_ : float
        The residual standard deviation of the inliers.
    result_ : Fit
        The full result, with inference, diagnostics and plots.

    Notes
    -----
    Over the coefficients β and the subsets H of h rows, minimises::

        Σ_{i in H} (yᵢ − xᵢ'β)² + ridge Σ βⱼ²

    The intercept is not penalised. Each row is then classified by a leave-one-out fit, and the fit
    is repeated without the outliers and with lower weights for large residuals.

    References
    ----------
    Rousseeuw (1984). Least median of squares regression. JASA 79:871-880.

    Rousseeuw and Van Driessen (2006). Computing LTS regression for large data sets. Data Mining and
    Knowledge Discovery 12:29-45.

    Examples
    --------
    >>> from metareg import datasets
    >>> model = LTSRegressor().fit(*datasets.load("wood"))
    >>> model.outlier_mask_.nonzero()[0].tolist()
    [3, 5, 7, 18]
    """

    _method = "lts"

    def __init__(
        self,
        h: float | None = None,
        ridge: float | str = 0,
        optimizer: Any = None,
        fit_intercept: bool = True,
        random_state: Any = 0,
        noise: str | None = None,
        cov: str = "robust",
        reweight: bool = True,
    ) -> None:
        self.h, self.ridge, self.optimizer = h, ridge, optimizer
        self.fit_intercept, self.random_state = fit_intercept, random_state
        self.noise, self.cov, self.reweight = noise, cov, reweight


class MMRegressor(_Regressor):
    """The MM estimate that R's lmrob gives by default.

    Parameters
    ----------
    optimizer : str or callable, optional
        The optimizer that searches for a trimmed fit to start from, as for `metareg.minimize`.
    fit_intercept : bool, default True
        Whether to fit an intercept.
    random_state : int, RandomState, Generator or None, default 0
        Seeds the search. The same integer gives the same fit.
    cov : {"robust", "classical"}, default "robust"
        The kind of standard errors in `result_`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The slopes.
    intercept_ : float
        The intercept, or 0 without one.
    outlier_mask_ : ndarray of bool, shape (n_samples,)
        True for the training rows of weight 0, which lie over 4.685 scales from the fit.
    scale_ : float
        The S-scale.
    result_ : Fit
        The full result, with inference, diagnostics and plots.

    Notes
    -----
    With Tukey's bisquare ρ(u) = 1 − max(0, 1 − u²)³, n rows and q coefficients, the S-estimate
    minimises the scale s that solves::

        Σ ρ(rᵢ / 1.54764 s) = (n − q) / 2

    Its breakdown point is almost 50%. From that estimate, with s fixed, the M-step converges to a
    local minimum of Σ ρ(rᵢ / 4.685061 s), which is 95% efficient under normal noise.

    References
    ----------
    Yohai (1987). High breakdown-point and high efficiency robust estimates for regression. Annals
    of Statistics 15:642-656.

    Examples
    --------
    >>> from metareg import datasets
    >>> model = MMRegressor().fit(*datasets.load("hbk"))
    >>> model.outlier_mask_.nonzero()[0].tolist()
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    """

    _method = "mm"

    def __init__(
        self,
        optimizer: Any = None,
        fit_intercept: bool = True,
        random_state: Any = 0,
        cov: str = "robust",
    ) -> None:
        self.optimizer, self.fit_intercept = optimizer, fit_intercept
        self.random_state, self.cov = random_state, cov


class ALTSCMRegressor(_Regressor):
    """Reweighted ALTSCM: least trimmed squares with a penalty on ill-conditioning.

    Parameters
    ----------
    h : int or float, optional
        The number of rows that trimming keeps, or as a float up to 1.0 their fraction. By default
        ⌈0.75 n⌉, and at least that of LTS.
    mu : float, optional
        The weight μ of the penalty. By default the two terms are equal at an initial robust fit.
    ridge : float or "auto", optional
        The ridge penalty on the standardised slopes. "auto" maximises the marginal likelihood. By
        default 0, or "auto" where any h rows would fit exactly.
    optimizer : str or callable, optional
        The optimizer that searches the subsets of rows, as for `metareg.minimize`.
    fit_intercept : bool, default True
        Whether to fit an intercept.
    random_state : int, RandomState, Generator or None, default 0
        Seeds the search. The same integer gives the same fit.
    noise : {"auto", "normal"}, optional
        The inliers' noise model. "auto", the default, selects it from the data. "normal" is
        Gaussian and homoscedastic.
    cov : {"robust", "classical"}, default "robust"
        The kind of standard errors in `result_`.
    reweight : bool, default True
        False gives the raw estimator: the fit to the rows that the search keeps.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The slopes.
    intercept_ : float
        The intercept, or 0 without one.
    outlier_mask_ : ndarray of bool, shape (n_samples,)
        True for the training rows that were excluded as outliers.
    scale_ : float
        The residual standard deviation of the inliers.
    result_ : Fit
        The full result, with inference, diagnostics and plots.

    Notes
    -----
    On standardised data, minimises over the subsets of h rows::

        RSS + μ Ψ(G)

    RSS is the subset's residual sum of squares, and G its X'X. Ψ, the largest column norm of G over
    the smallest, is a lower bound on the condition number. The fit is then reweighted as in
    `LTSRegressor`.

    References
    ----------
    Roozbeh, Babaie-Kafaki and Maanavi (2022). A heuristic algorithm to combat outliers and
    multicollinearity in regression model analysis. Iranian Journal of Numerical Analysis and
    Optimization 12:173-186.

    Examples
    --------
    >>> from metareg import datasets
    >>> model = ALTSCMRegressor().fit(*datasets.load("hbk"))
    >>> model.outlier_mask_.nonzero()[0].tolist()
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    """

    _method = "altscm"

    def __init__(
        self,
        h: float | None = None,
        mu: float | None = None,
        ridge: float | str | None = None,
        optimizer: Any = None,
        fit_intercept: bool = True,
        random_state: Any = 0,
        noise: str | None = None,
        cov: str = "robust",
        reweight: bool = True,
    ) -> None:
        self.h, self.mu, self.ridge, self.optimizer = h, mu, ridge, optimizer
        self.fit_intercept, self.random_state = fit_intercept, random_state
        self.noise, self.cov, self.reweight = noise, cov, reweight


class SparseLTSRegressor(_Regressor):
    """Reweighted sparse LTS: least trimmed squares with a lasso penalty.

    Parameters
    ----------
    h : int or float, optional
        The number of rows that trimming keeps, or as a float up to 1.0 their fraction. By default
        ⌈0.75 n⌉.
    lam : float, "auto" or "cv", default "auto"
        The penalty λ on the standardised slopes. "auto" chooses it by cross-validated
        residuals, and "cv" by robust cross-validation.
    cv : int, optional
        Choose λ by cross-validation with this many folds. ``lam="cv"`` alone uses 5.
    optimizer : str or callable, optional
        The optimizer that searches the subsets of rows, as for `metareg.minimize`.
    fit_intercept : bool, default True
        Whether to fit an intercept.
    random_state : int, RandomState, Generator or None, default 0
        Seeds the search. The same integer gives the same fit.
    noise : {"auto", "normal"}, optional
        The inliers' noise model. "auto", the default, selects it from the data. "normal" is
        Gaussian and homoscedastic.
    cov : {"robust", "classical"}, default "robust"
        The kind of standard errors in `result_`.
    reweight : bool, default True
        False gives the raw estimator: the fit to the rows that the search keeps.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The slopes.
    intercept_ : float
        The intercept, or 0 without one.
    outlier_mask_ : ndarray of bool, shape (n_samples,)
        True for the training rows that were excluded as outliers.
    scale_ : float
        The residual standard deviation of the inliers.
    result_ : Fit
        The full result, with inference, diagnostics and plots.

    Notes
    -----
    On standardised data, over the coefficients β and the subsets H of h rows, minimises::

        Σ_{i in H} (yᵢ − xᵢ'β)² + h λ Σ |βⱼ|

    The intercept is not penalised, and λ is twice the alpha of scikit-learn's lasso. The fit is
    then reweighted as in `LTSRegressor`.

    References
    ----------
    Alfons, Croux and Gelper (2013). Sparse least trimmed squares regression for analyzing
    high-dimensional large data sets. Annals of Applied Statistics 7:226-248.

    Examples
    --------
    >>> from metareg import datasets
    >>> X, y, outliers, _ = datasets.contaminated(50, 3, 0.1, "vertical", shift=20)
    >>> bool(SparseLTSRegressor(lam=0.05).fit(X, y).outlier_mask_[outliers].all())
    True
    """

    _method = "sparse-lts"

    def __init__(
        self,
        h: float | None = None,
        lam: float | str = "auto",
        cv: int | None = None,
        optimizer: Any = None,
        fit_intercept: bool = True,
        random_state: Any = 0,
        noise: str | None = None,
        cov: str = "robust",
        reweight: bool = True,
    ) -> None:
        self.h, self.lam, self.cv, self.optimizer = h, lam, cv, optimizer
        self.fit_intercept, self.random_state = fit_intercept, random_state
        self.noise, self.cov, self.reweight = noise, cov, reweight


class DummySelectionRegressor(_Regressor):
    """Outlier detection by an information criterion, with a dummy variable for each outlier.

    Parameters
    ----------
    criterion : {"icomp", "aic", "bic"}, default "icomp"
        The criterion to minimise.
    kappa : float, default 3
        The extra cost κ of each outlier. A larger value flags fewer rows.
    max_outliers : int, optional
        The maximum number of flagged rows. By default n − ⌊(n + q + 1)/2⌋.
    select : bool, default False
        Whether the criterion also chooses the predictors.
    optimizer : str or callable, optional
        The optimizer that searches the subsets of rows, as for `metareg.minimize`.
    fit_intercept : bool, default True
        Whether to fit an intercept.
    random_state : int, RandomState, Generator or None, default 0
        Seeds the search. The same integer gives the same fit.
    cov : {"robust", "classical"}, default "robust"
        The kind of standard errors in `result_`.
    reweight : bool, default True
        A criterion has no reweighting step, so False only omits the standard errors.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The slopes.
    intercept_ : float
        The intercept, or 0 without one.
    outlier_mask_ : ndarray of bool, shape (n_samples,)
        True for the training rows that were excluded as outliers.
    scale_ : float
        The residual standard deviation of the inliers.
    result_ : Fit
        The full result, with inference, diagnostics and plots.

    Notes
    -----
    Giving a row a dummy is the same as deleting it. Take n rows, q coefficients and m dummies, and
    let Z = [X, dummies], k = q + m, s² = RSS / (n − k), w = 2s⁴ / n and B = n log(2π s²) + n. The
    criteria are::

        aic    B + 2k + κ m log n

        bic    log(RSS / (n − q)) + (q + κ m) log(n) / n

        icomp  B + k log((s² tr (Z'Z)⁻¹ + w) / k) − log det(s² (Z'Z)⁻¹) − log w + κ m log n

    They are prone to masking if there are many outliers, so `RobustRegressor` is the safer default.

    References
    ----------
    Alma (2013). Performances comparison of information criteria for outlier detection in multiple
    regression models having multicollinearity problems using genetic algorithms. Matematika
    29:119-131.

    Examples
    --------
    >>> from metareg import datasets
    >>> X, y, outliers, _ = datasets.contaminated(40, 2, 0.05, "vertical", shift=20)
    >>> bool(DummySelectionRegressor().fit(X, y).outlier_mask_[outliers].all())
    True
    """

    def __init__(
        self,
        criterion: str = "icomp",
        kappa: float = 3,
        max_outliers: int | None = None,
        select: bool = False,
        optimizer: Any = None,
        fit_intercept: bool = True,
        random_state: Any = 0,
        cov: str = "robust",
        reweight: bool = True,
    ) -> None:
        self.criterion, self.kappa, self.max_outliers = criterion, kappa, max_outliers
        self.select, self.optimizer = select, optimizer
        self.fit_intercept, self.random_state = fit_intercept, random_state
        self.cov, self.reweight = cov, reweight


class _GeneralizedEstimator(_Estimator):
    """The parameters of a fit by trimmed likelihood."""

    def __init__(
        self,
        h: float | None = None,
        fit_intercept: bool = True,
        random_state: Any = 0,
        cov: str = "robust",
    ) -> None:
        self.h, self.fit_intercept = h, fit_intercept
        self.random_state, self.cov = random_state, cov


class RobustPoissonRegressor(RegressorMixin, _GeneralizedEstimator):
    """Poisson regression of counts, without the outliers: ``fit(X, y, family="poisson")``.

    Parameters
    ----------
    h : int or float, optional
        The number of rows that trimming keeps, or as a float up to 1.0 their fraction. 1.0 gives
        maximum likelihood.
    fit_intercept : bool, default True
        Whether to fit an intercept.
    random_state : int, RandomState, Generator or None, default 0
        Unused: the fit depends on the data alone.
    cov : {"robust", "classical"}, default "robust"
        The kind of standard errors in `result_`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The slopes of the log mean.
    intercept_ : float
        The intercept, or 0 without one.
    outlier_mask_ : ndarray of bool, shape (n_samples,)
        True for the training rows that were excluded as outliers.
    scale_ : float
        The square root of the inliers' dispersion.
    result_ : Fit
        The full result, with inference, diagnostics and plots.

    Examples
    --------
    >>> X, y = np.arange(12.0)[:, None], [1, 2, 1, 3, 2, 400, 4, 6, 5, 8, 9, 12]
    >>> RobustPoissonRegressor().fit(X, y).outlier_mask_.nonzero()[0].tolist()
    [5]
    """

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Find the outliers, and fit the regression without them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The predictors, without an intercept column or missing values.
        y : array-like of shape (n_samples,)
            The counts.
        sample_weight : array-like of shape (n_samples,), optional
            The weights of the rows' log-likelihoods. 0 excludes a row.
        offset : array-like of shape (n_samples,), optional
            The log of each row's exposure. `predict` then gives the rate for an exposure of 1.

        Returns
        -------
        self
            The fitted estimator.
        """
        predictors, y = validate_data(
            self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2
        )
        return self._fit_arrays(predictors, y, sample_weight, family="poisson", offset=offset)

    def predict(self, X: ArrayLike) -> Floats:
        """Predict the count.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The predictors.

        Returns
        -------
        ndarray of shape (n_samples,)
            ``exp(X @ coef_ + intercept_)``.
        """
        return POISSON.compute_mean(self._compute_linear_predictor(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


class RobustLogisticRegression(ClassifierMixin, _GeneralizedEstimator):
    """Logistic regression of two classes, without the outliers: ``fit(X, y, family="binomial")``.

    Parameters
    ----------
    h : int or float, optional
        The number of rows that trimming keeps, or as a float up to 1.0 their fraction. 1.0 gives
        maximum likelihood.
    fit_intercept : bool, default True
        Whether to fit an intercept.
    random_state : int, RandomState, Generator or None, default 0
        Unused: the fit depends on the data alone.
    cov : {"robust", "classical"}, default "robust"
        The kind of standard errors in `result_`.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, of which the second is the success.
    coef_ : ndarray of shape (1, n_features)
        The slopes of the log odds.
    intercept_ : ndarray of shape (1,)
        The intercept, or 0 without one.
    outlier_mask_ : ndarray of bool, shape (n_samples,)
        True for the training rows that were excluded as outliers.
    result_ : Fit
        The full result, with inference, diagnostics and plots.

    Examples
    --------
    >>> X, y = np.arange(10.0)[:, None], list("nnnynynyyy")
    >>> RobustLogisticRegression().fit(X, y).predict([[0], [9]]).tolist()
    ['n', 'y']
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the outliers, and fit the regression without them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The predictors, without an intercept column or missing values.
        y : array-like of shape (n_samples,)
            The labels of two classes.
        sample_weight : array-like of shape (n_samples,), optional
            The weights of the rows' log-likelihoods. 0 excludes a row.

        Returns
        -------
        self
            The fitted estimator.
        """
        predictors, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if (count := len(self.classes_)) != 2:
            raise ValueError(
                f"Only binary classification is supported. The class count of y is {count}."
            )
        weights = np.asarray(sample_weight)
        if weights.shape == codes.shape and len(np.unique(codes[weights != 0])) == 1:
            raise ValueError("sample_weight is 0 for every row of one class.")
        self._fit_arrays(predictors, codes, sample_weight, family="binomial")
        self.coef_, self.intercept_ = self.coef_[None], np.array([self.intercept_])
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Compute the log odds of the second class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The predictors.

        Returns
        -------
        ndarray of shape (n_samples,)
            ``X @ coef_[0] + intercept_``.
        """
        return self._compute_linear_predictor(X)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Compute the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The predictors.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            A column for each of `classes_`.
        """
        return BINOMIAL.compute_mean(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: ArrayLike) -> Any:
        """Predict the more probable class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The predictors.

        Returns
        -------
        ndarray of shape (n_samples,)
            One of `classes_` for each row.
        """
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(np.intp)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
