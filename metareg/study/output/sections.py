"""The parts that the reports of all studies share."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from metareg.study.storage.manifest import Manifest
from metareg.support.pages import Section, format_list

MAX_ROWS = 2000


def format_seeds(seeds: pd.Series) -> str:
    """Format distinct seeds as a range, or else as a list."""
    values = sorted(set(seeds))
    is_contiguous = len(values) > 2 and values[-1] - values[0] == len(values) - 1
    return f"{values[0]} to {values[-1]}" if is_contiguous else format_list(values, 200)


def format_settings(settings: Mapping[str, Any]) -> str:
    """Format settings as ``name=value`` pairs."""
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def build_versions_section(manifest: Manifest) -> Section:
    """List the versions in each environment that executed runs."""
    versions = [
        ", ".join(f"{name} {value}" for name, value in environment.items()) + "."
        for environment in manifest["environments"]
    ]
    return Section("Versions", versions)
