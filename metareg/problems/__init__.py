"""The optimization problems, one in each module, with their base classes and registry."""

from metareg.kernels.criteria import NAMES as CRITERIA
from metareg.problems.altscm import ALTSCM
from metareg.problems.base import SubsetProblem
from metareg.problems.indicator_saturation import IndicatorSaturation
from metareg.problems.joint_selection import JointSelection
from metareg.problems.lts import LTS
from metareg.problems.mcd import MCD
from metareg.problems.mltscm import MLTSCM
from metareg.problems.numba_problem import NumbaProblem
from metareg.problems.outlier_detection import OutlierDetection
from metareg.problems.pareto_lts import ParetoLTS
from metareg.problems.registry import BY_NAME, register_problem
from metareg.problems.sparse_lts import SparseLTS
from metareg.problems.trimmed_likelihood import TrimmedLikelihood

__all__ = [
    "ALTSCM",
    "BY_NAME",
    "CRITERIA",
    "LTS",
    "MCD",
    "MLTSCM",
    "IndicatorSaturation",
    "JointSelection",
    "NumbaProblem",
    "OutlierDetection",
    "ParetoLTS",
    "SparseLTS",
    "SubsetProblem",
    "TrimmedLikelihood",
    "register_problem",
]
