"""The style that all plots share, and their conversion to PNG for pages."""

import base64
import io
import warnings
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
lazy from matplotlib import pyplot
lazy from matplotlib.backends.backend_pdf import PdfPages

from metareg.support.warning_filters import preserve_warning_filters

# Okabe and Ito's colours, which are distinguishable with any colour vision deficiency.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
ACCENT, ALERT, CAUTION, MUTED = PALETTE[0], PALETTE[1], PALETTE[4], PALETTE[7]


class Plot(Figure):
    """A figure that displays once in a notebook, and needs neither pyplot nor a display."""

    def _repr_png_(self) -> bytes:
        return render_png(self, dpi=100)

    def savefig(self, fname: Any, **options: Any) -> None:
        """Save as Matplotlib does, but with TrueType fonts: publishers reject Type 3 fonts."""
        # PdfPages embeds fonts on close with the rcParams of that time, which must match these.
        font_settings: Any = (
            {} if isinstance(fname, PdfPages) else {"pdf.fonttype": 42, "ps.fonttype": 42}
        )
        with rc_context(font_settings):
            super().savefig(fname, **options)

    def show(self, warn: bool = True) -> None:
        """Open in a window."""
        pyplot.figure(self)
        pyplot.show()


def create_figure(
    count: int = 1, columns: int = 2, size: tuple[float, float] = (5.2, 3.7)
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a grid of `count` panels, each of the given size in inches."""
    columns = min(columns, count)
    rows = -(-count // columns)
    width, height = size if count > 1 else (1.35 * size[0], 1.15 * size[1])
    figure = Plot(figsize=(width * columns, height * rows), layout="constrained")
    FigureCanvasAgg(figure)
    panels = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def escape_label(text: object, max_length: int = 40) -> str:
    """Shorten and escape a user's text for Matplotlib.

    Matplotlib reads text between dollar signs as mathematics, and leaves a label that starts with
    an underscore out of the legend.
    """
    label = " ".join(str(text).split())
    label = label if len(label) <= max_length else label[: max_length - 1] + "…"
    return ("\u200b" if label.startswith("_") else "") + label.replace("$", r"\$")


def render_png(figure: Figure, dpi: int = 120) -> bytes:
    """Render a figure as PNG bytes."""
    buffer = io.BytesIO()
    with preserve_warning_filters():  # A missing glyph is drawn as a box.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        # `Plot.savefig` would import the PDF backend.
        Figure.savefig(figure, buffer, format="png", dpi=dpi)
    return buffer.getvalue()


def render_data_uri(figure: Figure) -> str:
    """Render a figure as a data URI, to embed in HTML."""
    return "data:image/png;base64," + base64.b64encode(render_png(figure)).decode()
