"""A suite's reference fronts: the values and masks of each instance, in one xz file."""

import json
import lzma
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metareg.support.arrays import Floats, Mask
from metareg.support.files import write_bytes

FRONTS_FILE = "reference_fronts.json.xz"


class ReferenceFront(NamedTuple):
    """Non-dominated points by increasing first objective, and their masks."""

    values: Floats
    masks: Mask


def write_reference_fronts(directory: Path, fronts: Mapping[str, ReferenceFront]) -> None:
    """Write each mask as a string of 0 and 1, like the best masks in suite.json."""
    content = {
        name: {
            "values": values.tolist(),
            "masks": ["".join(row) for row in np.where(masks, "1", "0").tolist()],
        }
        for name, (values, masks) in fronts.items()
    }
    text = json.dumps(content, separators=(",", ":"))
    write_bytes(directory / FRONTS_FILE, lzma.compress(text.encode()))


def read_reference_fronts(directory: Path) -> dict[str, ReferenceFront]:
    """Read the fronts by instance name. A suite with one objective has none."""
    if not (path := directory / FRONTS_FILE).exists():
        return {}
    return {
        name: ReferenceFront(
            np.array(entry["values"]),
            np.array([np.frombuffer(mask.encode(), "S1") for mask in entry["masks"]]) == b"1",
        )
        for name, entry in json.loads(lzma.decompress(path.read_bytes())).items()
    }
