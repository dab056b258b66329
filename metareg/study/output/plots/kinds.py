"""Choosing a plot by its name."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from metareg.study.analysis.fronts import INDICATORS
from metareg.study.analysis.measures import CLOCK_LABELS
from metareg.study.analysis.results import StudyResults
from metareg.study.output.plots import boxes, curves, fronts, ranks, sensitivity
from metareg.support.checks import check_choice

PLOT_KINDS = ("convergence", "box", "ecdf", "ranks", "cd", "scaling", "heatmap", "log")
FRONT_PLOTS = {"front": fronts.plot_fronts, "attainment": fronts.plot_attainment}


def draw_plot(
    study: StudyResults,
    kind: str,
    by: str | Sequence[str] | None,
    value: str | None,
    control: str | None,
    max_panels: int | None,
) -> Figure:
    """Draw a plot of the given kind, with at most `max_panels` panels of problems."""
    check_choice("plot", kind, [*PLOT_KINDS, *FRONT_PLOTS])
    if kind in FRONT_PLOTS and not study.fronts:
        raise ValueError(f"kind={kind!r} needs problems with several objectives.")
    if kind == "convergence" and study.fronts:
        check_choice("value", value or "gap", ["gap", *INDICATORS])
    elif value is not None and kind not in ("scaling", "heatmap", "log"):
        raise ValueError(
            f"value={value!r} requires kind='scaling', 'heatmap' or 'log', not {kind!r}."
        )
    if control is not None and kind not in ("ranks", "cd"):
        raise ValueError(f"control={control!r} requires kind='ranks' or 'cd', not {kind!r}.")
    if kind == "heatmap":
        if by is None or isinstance(by, str) or not len(by) == len(set(by)) == 2:
            raise ValueError(f"kind='heatmap' needs two options or features as by, not {by!r}.")
        return sensitivity.plot_heatmap(study, list(by), value or "gap")
    if not isinstance(by, str | None):
        raise ValueError(f"kind={kind!r} needs one name as by, not {by!r}. A 'heatmap' takes two.")
    if kind == "scaling":
        return sensitivity.plot_scaling(study, by or "n", value or "gap")
    by = by or "evals"
    check_choice("clock", by, CLOCK_LABELS)
    if kind in ("ranks", "cd"):
        return ranks.plot_ranks(study, control, use_critical_difference=kind == "cd")
    if kind == "ecdf":
        return curves.plot_ecdf(study, by)
    shown = study.problems[:max_panels]
    if kind == "box":
        figure = boxes.plot_boxes(study, shown)
    elif kind in FRONT_PLOTS:
        shown = fronts.select_problems(study, max_panels)
        figure = FRONT_PLOTS[kind](study, shown)
    elif kind == "convergence" and value in INDICATORS:
        figure = curves.plot_indicator(study, shown, by, value)
    elif kind == "log":
        figure = curves.plot_logged_value(study, shown, by, value)
    else:
        figure = curves.plot_convergence(study, shown, by)
    if len(shown) < len(study.problems):
        figure.suptitle(
            f"The first {len(shown)} of {len(study.problems)} problems; "
            "plot(problems=...) draws others"
        )
    return figure
