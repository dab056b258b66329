"""`Study`, which adds plots, reports and exports to the results of a comparison."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
lazy from matplotlib.figure import Figure

from metareg.study.analysis.results import StudyResults
from metareg.support.files import FilePath, write_csv, write_text
from metareg.support.pages import Document
lazy from metareg.study.output.ioh import export_ioh
lazy from metareg.study.output.latex import format_latex
lazy from metareg.study.output.plots.kinds import draw_plot
lazy from metareg.study.output.plots.style import MAX_PANELS
lazy from metareg.study.output.report import build_overview, build_report


class Study(StudyResults):
    """The runs of a comparison and their analysis, as `compare` and `load` return them.

    Parameters
    ----------
    manifest : dict
        The budget, every problem's and optimizer's settings, and the versions used.
    records : iterable of Record
        The runs, in any order.
    whole : Study, optional
        The study that these runs are selected from. Gaps keep its references.

    Attributes
    ----------
    runs : DataFrame
        One row for each run. A failed one has no objective, an infinite `gap`, and an `error`.
        `structured` is whether the run used the regression's structure. If any run bounds the
        optimum, there is a column `lower_bound`, which is -inf for the others. With several
        objectives, `hypervolume` and `igd_plus` replace `objective`, and `gap` is the fraction of
        the joint front's hypervolume that the run lacks.
    fronts : dict
        For each problem with several objectives, the joint front of all runs and any reference
        front: its `values` or `table`, its `hypervolume`, and the `ideal` and `scale` that map it
        to the range 0 to 1. The hypervolume's reference point is 1.1 on that scale.
    features, options : DataFrame
        The problems' features and the optimizers' options, by name. `runs` has these columns too.
        On a name collision, a feature gets the prefix ``instance_`` and an option ``option_``.
    problems, optimizers : list of str
        The names of those that have runs.
    best : dict
        For each problem, the lowest of its best-known value and the runs' objectives. A run's gap
        is (objective − best) / |best|, or the plain difference if best is 0. A problem's
        `gap_scale` replaces |best|. With several objectives, it is the joint front's hypervolume.
    gap_references : dict
        For each problem, a named tuple of that `best` and `scale`.
    reference : dict
        For each problem, what `best` is: a "proved" optimum, the "best known" value or better, or
        only the "study's best".
    lower_bounds : dict
        For each problem that has one, the highest lower bound on its optimum that was given, is
        shipped or was found by a run. It equals `best` where that is proved.
    violated_bounds : dict
        The bounds and proved values that `best` is below. Their problems have no `lower_bounds`.
    refusals : list of tuple
        Each problem and optimizer where the optimizer refused the problem in every run.
    records : dict
        The runs with their traces and masks, by problem and optimizer.
    manifest : dict
        As given.

    Examples
    --------
    >>> from metareg import compare, datasets, problems
    >>> wood = problems.LTS(*datasets.load("wood"))
    >>> study = compare({"wood": wood}, ["random"], evals=50, seeds=3, progress=False)
    >>> study.summary()[["problem", "optimizer", "runs"]].to_numpy().tolist()
    [['wood', 'random', 3]]
    """

    def __repr__(self) -> str:
        return self.overview()

    def _repr_html_(self) -> str:
        return self.overview()._repr_html_()

    def overview(self, with_plot: bool = False, control: str | None = None) -> Document:
        """Return the conclusion and the table of results.

        Parameters
        ----------
        with_plot : bool, default False
            Whether to add convergence curves drawn in text characters.
        control : str, optional
            The optimizer that the conclusion is about. By default the one that ranks first.

        Returns
        -------
        Document
            A string that a notebook shows as HTML tables.
        """
        return build_overview(self, with_plot, control)

    def plot(
        self,
        kind: str = "convergence",
        by: str | Sequence[str] | None = None,
        problems: Any = None,
        *,
        value: str | None = None,
        control: str | None = None,
    ) -> Figure:
        """Plot the runs.

        Parameters
        ----------
        kind : {"convergence", "box", "ecdf", "ranks", "cd", "scaling", "heatmap", "log", \
"front", "attainment"}
            The median gap over time (the default), the final gaps, the fraction of targets
            reached, mean ranks with sign tests, Demšar's critical difference diagram, a measure
            against a feature or an option, a measure against two, or a value of `Run.log` over
            time. With several objectives, also the front of each optimizer's median run, or its
            best, median and worst attainment surfaces, with a panel for each pair of objectives.
        by : str or pair of str, optional
            The x axis: "evals" (the default) or "seconds". For "scaling", a column of `features`
            or `options`, by default "n". For "heatmap", two such columns, as x and y.
        problems : str or iterable of str, optional
            The problems to show. By default all, or the first 60 where each takes a panel.
        value : str, optional
            The y axis or the colour. For "log", a logged name, needed if there are several. For
            "scaling" and "heatmap", "gap" (the default), "objective", "success_rate", "mean_rank",
            "seconds", "n_evals", "masking", "swamping" or "coefficient_error". With several
            objectives, "hypervolume" and "igd_plus" replace "objective", and suit "convergence".
        control : str, optional
            For "ranks" and "cd", the optimizer to test against the rest. By default all pairs.

        Returns
        -------
        matplotlib.figure.Figure
            The plot, with `show` and `savefig`, which embeds TrueType fonts in PDF and EPS files.
        """
        if problems is None:
            return draw_plot(self, kind, by, value, control, MAX_PANELS)
        return draw_plot(self.select(problems), kind, by, value, control, None)

    def report(self, path: FilePath, control: str | None = None) -> Path:
        """Write the conclusion, tables, tests and plots as one HTML file.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        control : str, optional
            The optimizer that the conclusion and tests compare with the rest. By default all pairs.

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
        width: int = 80,
        environment: str = "longtable",
    ) -> str:
        """Format a table in LaTeX, for the packages booktabs and longtable.

        Parameters
        ----------
        path : str or path-like, optional
            A file to write the table to.
        table : {"results", "summary", "ert", "tests", "ranks", "truth", "igd_plus"} or DataFrame
            "results", the default, has problems down and optimizers across, with medians and
            interquartile ranges. The others are the report's. A frame, such as
            ``study.summary(by="n")``, is written as it is. With several objectives, "results" has
            the hypervolume, and "igd_plus" is the same table of IGD+, without tests or ranks.
        control : str, optional
            The optimizer to test against the rest. In "results", it adds marks of significance and
            a row of wins, ties and losses.
        width : int, default 80
            The line width in characters. A wider table has its ranges below its medians,
            and then continues in further blocks of columns.
        environment : {"longtable", "tabular"}, default "longtable"
            A longtable breaks across pages. A tabular goes in a float, or on a page of two columns.

        Returns
        -------
        str
            The table's source.
        """
        text = format_latex(self, table, control, width, environment)
        if path is not None:
            write_text(path, text)
        return text

    def to_ioh(self, folder: FilePath) -> list[Path]:
        """Write the gaps over evaluations in IOHprofiler's format.

        Each JSON file's `experiment_attributes` name the value that its gaps are measured against,
        and any lower bound.

        Parameters
        ----------
        folder : str or path-like
            The output directory. Each optimizer gets a subdirectory.

        Returns
        -------
        list of Path
            The JSON files, one for each problem and optimizer.
        """
        return export_ioh(self, Path(folder))
