"""How a problem is searched: the registry, the run, and one file for each algorithm."""

from metareg.optimizers import registry
from metareg.optimizers.compiled_walk import CompiledWalk
from metareg.optimizers.front import Front
from metareg.optimizers.initialization import find_screened_start
from metareg.optimizers.registry import Optimizer, register
from metareg.optimizers.run import Result, Run
from metareg.optimizers.search import minimize
from metareg.optimizers.walk import Walk
lazy from metareg.optimizers.bridges.pymoo_annealing import SimulatedAnnealing as SimulatedAnnealing
lazy from metareg.optimizers.trade_offs import pareto_front as pareto_front

__all__ = [
    "CompiledWalk",
    "Front",
    "Optimizer",
    "Result",
    "Run",
    "Walk",
    "find_screened_start",
    "minimize",
    "register",
    "registry",
]
