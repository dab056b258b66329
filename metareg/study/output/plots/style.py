"""How an optimizer looks in every plot, and the panels, scales and legends that plots share."""

import colorsys
import hashlib
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from metareg.study.analysis.measures import SUCCESS_GAP
from metareg.study.analysis.results import StudyResults
from metareg.study.output.references import get_reference_label
from metareg.support.arrays import Floats
from metareg.support.figures import PALETTE, create_figure, escape_label

Style = dict[str, Any]

MAX_PANELS = 60  # Limits the drawing time, unless `problems` is passed.
_PALETTE_OPTIMIZERS = ("sa", "deap-ga", "pymoo-ga", "tabu", "eda", "memetic", "auto", "random")
# These never share a problem with the optimizers whose colours they reuse.
_MULTI_OBJECTIVE_OPTIMIZERS = ("nsga2", "spea2", "sms-emoa", "moead")
_PALETTE_INDICES = {
    name: index
    for names in (_PALETTE_OPTIMIZERS, _MULTI_OBJECTIVE_OPTIMIZERS)
    for index, name in enumerate(names)
}
COLOURS = {name: PALETTE[index] for name, index in _PALETTE_INDICES.items()}
MARKERS = ("o", "s", "^", "v", "D", "X", "P", "*", "<", ">", "d", "p", "x", "+", "1", "|")
SOLID_MARKER_COUNT = 12  # The remaining markers are faint, so they are assigned last.
DASHES = ("-", (0, (5, 2)), (0, (1, 1.2)), (0, (6, 1.5, 1, 1.5)), (0, (2.5, 1.5)))


def assign_styles(names: Sequence[str]) -> dict[str, Style]:
    """Map each name to its line style.

    The colour depends on the name alone, so it is the same in every study. So do markers and
    dashes, except on a collision: they must stay distinct for greyscale printing.
    """
    markers, dashes = _assign_distinct(names, MARKERS), _assign_distinct(names, DASHES)
    return {
        k: {
            "color": _select_colour(k),
            "linestyle": dashes[k],
            "marker": markers[k],
            "lw": 1.4,
            "ms": 6,
        }
        for k in names
    }


def _hash_name(name: str) -> bytes:
    return hashlib.sha256(name.encode(errors="replace")).digest()


def _select_colour(name: str) -> str:
    hue, lightness = (byte / 256 for byte in _hash_name(name)[:2])
    # Dark enough to show on white, whatever the hue.
    return COLOURS.get(name) or to_hex(colorsys.hls_to_rgb(hue, 0.22 + 0.18 * lightness, 0.75))


def _assign_distinct(names: Sequence[str], choices: Sequence[Any]) -> dict[str, Any]:
    """Assign each name its preferred item of `choices`, or the next unused one."""
    assigned: dict[str, Any] = {}
    unused: list[int] = []
    for name in sorted(names, key=lambda name: (name not in COLOURS, name)):
        unused = unused or list(range(len(choices)))
        preferred_index = (
            _PALETTE_INDICES[name] if name in COLOURS else _hash_name(name)[2] % SOLID_MARKER_COUNT
        )
        index = next((k for k in unused if k >= preferred_index % len(choices)), unused[0])
        unused.remove(index)
        assigned[name] = choices[index]
    return assigned


def create_panels(count: int, height: float = 0) -> tuple[Figure, list[Axes]]:
    """Create a grid whose panels shrink as they grow in number, but not below `height` inches."""
    columns, size = (2, (5.2, 3.7)) if count <= 4 else (3 if count <= 12 else 4, (4, 3))
    return create_figure(count, columns, (size[0], max(size[1], height)))


def format_title(problem: str) -> str:
    """Format a panel's title. It is wrapped, since a family's names differ at their ends."""
    return "\n".join(map(escape_label, textwrap.wrap(problem, 34, max_lines=4, placeholder="…")))


def select_marker_indices(curve_index: int, curve_count: int, point_count: int) -> list[int]:
    """Choose the points of a curve that get markers, so that curves which coincide all show."""
    return [
        *(int((k + curve_index / curve_count) * point_count / 5) for k in range(5)),
        point_count - 1,
    ]


def draw_band(
    axes: Axes,
    x: Any,
    curves: Floats,
    style: Style,
    band_count: int,
    steps: bool = True,
    **line: Any,
) -> None:
    """Draw the middle of three curves in a band. Its opacity falls with `band_count`."""
    low, middle, high = np.where(np.isfinite(curves), curves, np.nan)
    axes.plot(x, middle, drawstyle="steps-post" if steps else "default", **style, **line)
    step: Any = "post" if steps else None
    axes.fill_between(
        x, low, high, step=step, color=style["color"], alpha=min(0.15, 0.45 / band_count), lw=0
    )


def set_gap_scale(axes: Axes, gaps: Any, axis: str = "y") -> None:
    """Set a symmetric log scale on `axis` that covers `gaps` and 0."""
    highest = np.max(gaps, where=np.isfinite(gaps), initial=10 * SUCCESS_GAP)
    floor = min(1e-4, 10 ** np.floor(np.log10(highest) - 2))
    getattr(axes, f"set_{axis}scale")("symlog", linthresh=floor, linscale=0.8)
    axes.set(**{f"{axis}lim": (-floor / 4, 3 * highest)})
    axes.minorticks_off()


def format_gap_label(study: StudyResults, problem: str) -> str:
    """Format the axis label of a problem's gap, with its reference."""
    best, scale = study.gap_references[problem]
    measure = "log-ratio gap" if scale else "relative gap" if best or study.fronts else "gap"
    return f"{measure} to\n{get_reference_label(study, problem)}"


def add_legend(figure: Figure, lines: dict[str, Style]) -> Figure:
    """Add a legend of the labelled lines below the panels."""
    labels = [escape_label(label, 80) for label in lines]
    handles = [Line2D([], [], **style) for style in lines.values()]
    columns = max(1, int(figure.get_figwidth() / (0.9 + 0.09 * max(map(len, labels)))))
    figure.set_figheight(figure.get_figheight() + 0.22 * -(-len(labels) // columns))
    figure.legend(
        handles, labels, loc="outside lower center", ncols=columns, frameon=False, handlelength=3.5
    )
    return figure
