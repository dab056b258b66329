"""Published tables and the papers' generators."""

from metareg.datasets.classic import CITATIONS, KNOWN_OUTLIERS, built_in, load, names, table
from metareg.datasets.generators import (
    GENERATORS,
    Simulated,
    alma,
    clustered,
    contaminated,
    generalized,
    heavy_tailed,
    level_shifts,
    roozbeh,
)
from metareg.datasets.riboflavin import fetch_riboflavin

__all__ = [
    "CITATIONS",
    "GENERATORS",
    "KNOWN_OUTLIERS",
    "Simulated",
    "alma",
    "built_in",
    "clustered",
    "contaminated",
    "fetch_riboflavin",
    "generalized",
    "heavy_tailed",
    "level_shifts",
    "load",
    "names",
    "roozbeh",
    "table",
]
