"""`MethodStudy`, which adds plots, reports and exports to the results of a study of methods."""

from pathlib import Path

import pandas as pd
lazy from matplotlib.figure import Figure

from metareg.study.methods.results import MethodResults
from metareg.support.files import FilePath, write_csv, write_text
from metareg.support.pages import Document
lazy from metareg.study.methods.latex import build_latex_table
lazy from metareg.study.methods.plots import draw_plot
lazy from metareg.study.methods.report import build_overview, build_report
lazy from metareg.study.output.latex_tables import render_table


class MethodStudy(MethodResults):
    """The runs of a comparison of estimators, as `compare_methods` and `load` return them.

    Parameters
    ----------
    manifest : dict
        Every data set's and method's settings, and the versions used.
    records : iterable of MethodRecord
        The runs, in any order.

    Attributes
    ----------
    datasets, methods : list of str
        The labels of those that have runs.
    records : dict
        The runs, by data set and method.
    manifest : dict
        As given.

    Examples
    --------
    >>> from metareg import compare_methods
    >>> study = compare_methods("wood", ["ols", "mm"], replications=2, progress=False)
    >>> study.runs[["method", "replication"]].to_numpy().tolist()
    [['ols', 0], ['ols', 1], ['mm', 0], ['mm', 1]]
    """

    def __repr__(self) -> str:
        return self.overview()

    def _repr_html_(self) -> str:
        return self.overview()._repr_html_()

    def overview(self, control: str | None = None) -> Document:
        """Return the conclusion and the tables of results.

        Parameters
        ----------
        control : str, optional
            The method that the conclusion is about. By default the first in rank on each data set.

        Returns
        -------
        Document
            A string that a notebook shows as HTML tables.
        """
        return build_overview(self, control)

    def plot(self, kind: str = "box", by: str | None = None, *, value: str | None = None) -> Figure:
        """Plot a measure.

        Parameters
        ----------
        kind : {"box", "mean", "scaling"}, default "box"
            Its distribution over the replications, its mean within two Monte Carlo errors, or its
            mean against a feature of the data sets or an option of the methods.
        by : str, optional
            For "scaling", a column of `features` or `options`. By default "n".
        value : str, optional
            A measure of `runs` or, except for "box", `squared_bias`. By default `main_measures`.

        Returns
        -------
        matplotlib.figure.Figure
            The plot, with `show` and `savefig`.
        """
        return draw_plot(self, kind, by, value)

    def report(self, path: FilePath, control: str | None = None) -> Path:
        """Write the conclusion, tables, tests and plots as one HTML file.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        control : str, optional
            The method that the conclusion and the tests are about. By default all pairs are tested.

        Returns
        -------
        Path
            The file written.
        """
        return write_text(path, build_report(self, control).render_html())

    def to_csv(self, path: FilePath) -> Path:
        """Write `runs` as a CSV file.

        Parameters
        ----------
        path : str or path-like
            The file to write.

        Returns
        -------
        Path
            The file written.
        """
        return write_csv(path, self.runs)

    def to_latex(
        self,
        path: FilePath | None = None,
        table: str | pd.DataFrame = "results",
        *,
        control: str | None = None,
        value: str | None = None,
        width: int = 80,
        environment: str = "longtable",
    ) -> str:
        """Format a table in LaTeX, for the packages booktabs and longtable.

        Parameters
        ----------
        path : str or path-like, optional
            A file to write the table to.
        table : {"results", "accuracy", "detection", "tests"} or DataFrame
            "results", the default, has data sets down and methods across, with one measure and its
            Monte Carlo error. The others are the report's. A frame is written as it is.
        control : str, optional
            The method to test against the rest. In "results", it adds marks of significance and a
            row of wins, ties and losses.
        value : str, optional
            The measure in "results" and "tests". By default `main_measures`.
        width : int, default 80
            The line width in characters, as in `Study.to_latex`.
        environment : {"longtable", "tabular"}, default "longtable"
            A longtable breaks across pages. A tabular goes in a float.

        Returns
        -------
        str
            The table's source.
        """
        text = render_table(build_latex_table(self, table, control, value), width, environment)
        if path is not None:
            write_text(path, text)
        return text
