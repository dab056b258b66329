"""Mean ranks across problems, in the style of Demšar's critical difference diagram."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from metareg.study.analysis.results import StudyResults
from metareg.study.analysis.statistics import ALPHA, compute_critical_difference
from metareg.study.output.plots.style import assign_styles
from metareg.support.arrays import Floats
from metareg.support.figures import create_figure, escape_label
from metareg.support.pages import format_count


def plot_ranks(
    study: StudyResults, control: str | None = None, use_critical_difference: bool = False
) -> Figure:
    """Draw the mean ranks below a scale bar of the critical difference.

    Bars join optimizers that do not differ significantly: by sign tests or, with
    `use_critical_difference`, by the critical difference.
    """
    test = study.friedman(control)
    means, count = test.ranks, len(test.ranks)
    if not test.problems or count < 2:
        raise ValueError(
            "A plot of ranks needs 2 optimizers that have run the same problem. "
            f"The study has {count} on {test.problems} common problems."
        )
    critical_difference = compute_critical_difference(count, test.problems, control is not None)
    post_hoc_test = "Nemenyi's test" if control is None else "the Bonferroni-Dunn test"
    p_values = test.pairwise.loc[means.index, means.index].to_numpy()
    # As in Demšar's procedure, no pair differs unless Friedman's test rejects.
    if use_critical_difference:
        is_significant = (
            np.abs(np.subtract.outer(means.to_numpy(), means.to_numpy())) >= critical_difference
        )
        p_values = np.where(is_significant, test.p_value, 1)
    if control is None:
        groups = _find_tied_groups(p_values)
    else:
        control_index = means.index.tolist().index(control)
        groups = [
            (control_index, k)
            for k in range(count)
            if k != control_index and p_values[control_index, k] >= ALPHA
        ]
    top = 1 + 0.5 * len(groups)  # Labels start below the bars. The y axis points down.
    bottom = top + (count + 1) // 2
    labels = [
        f"{escape_label(study.label(name), 200)} ({rank:.2f})" for name, rank in means.items()
    ]
    width = 3.5 + 0.11 * max(16, *map(len, labels))
    figure, (axes,) = create_figure(size=(width, 1.3 + 0.2 * bottom))
    style, right = assign_styles(study.optimizers), max(count, 1 + critical_difference) + 0.2
    for k, (name, rank) in enumerate(means.items()):
        colour, marker = style[str(name)]["color"], style[str(name)]["marker"]
        left = k < count / 2
        edge, level = (0.8, top + k) if left else (right, top + count - 1 - k)
        axes.plot([rank, rank, edge], [0, level, level], color=colour, lw=1.2)
        axes.plot(rank, 0, marker=marker, color=colour, clip_on=False, zorder=3)
        side, weight = "right" if left else "left", "bold" if name == control else "normal"
        axes.text(edge, level, f" {labels[k]} ", ha=side, va="center", weight=weight)
    for k, ends in enumerate(groups):
        axes.plot(means.iloc[list(ends)], [0.6 + 0.5 * k] * 2, "k", lw=3, marker="o", ms=3)
    axes.set(xlim=(0.8, right), ylim=(bottom, -2.2), yticks=[])
    ticks = np.asarray(MaxNLocator(20, integer=True).tick_values(1, count))
    axes.set_xticks(ticks[(ticks >= 1) & (ticks <= count)])
    axes.xaxis.set(ticks_position="top")
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set(visible=True, bounds=(1, count), position=("data", 0))
    axes.plot([1, 1 + critical_difference], [-1.8] * 2, "k|-", lw=1.2)
    label, start = (
        f"CD = {critical_difference:.2f}, by {post_hoc_test} at {ALPHA:.0%}",
        0.2 / (right - 0.8),
    )
    axes.set_title(label, loc="left", x=start, size="medium")
    test_name = (
        f"Friedman's and then {post_hoc_test}"
        if use_critical_difference
        else "sign tests with Holm's correction"
    )
    subject = "optimizers" if control is None else "the control and an optimizer"
    caveat = "" if use_critical_difference else ", regardless of the CD"
    figure.supxlabel(
        f"Mean rank over {format_count(test.problems, 'problem')}. A bar joins {subject} that\n"
        f"{test_name} cannot tell apart{caveat}.",
        size="small",
    )
    return figure


def _find_tied_groups(p_values: Floats) -> list[tuple[int, int]]:
    """Find the first and last index of each maximal interval with no significant difference."""
    groups, previous_last = [], 0
    for first in range(len(p_values)):
        last = first
        while last + 1 < len(p_values) and not (p_values[first : last + 1, last + 1] < ALPHA).any():
            last += 1
        if last > max(first, previous_last):
            groups.append((first, last))
            previous_last = last
    return groups
