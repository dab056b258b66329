"""Head-to-head comparison: running, storing, statistics, plots and the report."""

from metareg.study.loading import load, merge
from metareg.study.running import compare
from metareg.study.study import Study
lazy from metareg.study.methods.running import compare_methods
lazy from metareg.study.methods.study import MethodStudy

__all__ = ["MethodStudy", "Study", "compare", "compare_methods", "load", "merge"]
