"""Simulated annealing as an algorithm for ``pymoo.optimize.minimize``."""

import math
from typing import Any

import numpy as np
from pymoo.core.algorithm import Algorithm
from pymoo.core.individual import Individual
from pymoo.core.population import Population
from pymoo.termination.max_eval import MaximumFunctionCallTermination
from pymoo.util.display.single import SingleObjectiveOutput

from metareg.kernels.moves import flip_bits
from metareg.optimizers.operators.annealing import FIRST_RATE, LAST_RATE, Schedule
from metareg.optimizers.run import DEFAULT_EVALS
from metareg.optimizers.walk import count_set_bits
from metareg.problems.base import SubsetProblem
from metareg.support.errors import UnsupportedProblemError


class SimulatedAnnealing(Algorithm):
    """The schedule, moves and acceptance rule of ``sa``, with evaluation by pymoo.

    `pop` holds the best individual of the earlier steps, followed by the current one.

    Parameters
    ----------
    cycle : int, optional
        The steps of the shortest cooling cycle. By default it grows with the problem's size.
    first_rate, last_rate : float, default 0.1 and 0.002
        The fraction of uphill moves to accept at the start and at the end of a cycle.
    **kwargs
        Arguments of pymoo's ``Algorithm``.

    Examples
    --------
    >>> from pymoo.optimize import minimize
    >>> from metareg import datasets, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> minimize(problem, SimulatedAnnealing(), ("n_evals", 2000), seed=1).X.nonzero()[0].tolist()
    [0, 2, 3, 20]
    """

    opt: Population

    def __init__(
        self,
        cycle: int | None = None,
        first_rate: float = FIRST_RATE,
        last_rate: float = LAST_RATE,
        **kwargs: Any,
    ) -> None:
        termination = MaximumFunctionCallTermination(DEFAULT_EVALS)
        super().__init__(**{"output": SingleObjectiveOutput(), "termination": termination} | kwargs)
        self.schedule = Schedule(cycle, first_rate, last_rate)
        self._cycle_index = self._remaining_steps = 0

    def _setup(self, problem: Any, **kwargs: Any) -> None:
        if not isinstance(problem, SubsetProblem):
            raise UnsupportedProblemError(
                f"SimulatedAnnealing needs a SubsetProblem, not {type(problem).__name__}."
            )

    @property
    def _remaining_evals(self) -> float:
        return (getattr(self.termination, "n_max_evals", None) or math.inf) - self.evaluator.n_eval

    def _infill(self) -> Population:
        if not self._remaining_steps:
            starts = self.schedule.sample_starts(
                self.problem, self._cycle_index, self._remaining_evals, self.random_state
            )
            return Population.new(X=starts)
        self._move = self._annealer.sample_move(
            self._counts, self._mask, self.random_state.random(3)
        )
        trial = self._mask.copy()
        flip_bits(trial, *self._move)
        return Population.new(X=trial[None])

    def _advance(self, infills: Any = None, **kwargs: Any) -> None:
        best = infills[np.argmin(infills.get("F"))]
        if not self._remaining_steps:
            self._move_to(best)
            self._counts = count_set_bits(self.problem, self._mask)
            length = self.schedule.compute_cycle_length(self.problem, self._cycle_index)
            self._annealer, self._remaining_steps = self.schedule.create_annealer(
                best.X, length, self._remaining_evals
            )
            self._cycle_index += 1
            return
        self._remaining_steps -= 1
        if best.feas and self._annealer.accepts(best.f, self.pop[-1].f, self.random_state.random()):
            self._annealer.record_move(self._counts, self._mask, *self._move)
            self._move_to(best)

    _initialize_infill, _initialize_advance = _infill, _advance

    def _move_to(self, individual: Individual) -> None:
        self._mask = individual.X.copy()
        # pymoo takes `opt` from `pop`, so the best individual must stay in it.
        self.pop = Population.merge(self.opt, Population.create(individual))
