"""The options `init` and `guided`, which every black box implements through `Initializer`."""

from typing import Any

import numpy as np

from metareg.optimizers.operators.effects import BitEffects
from metareg.optimizers.operators.move_mutation import MoveMutation
from metareg.optimizers.operators.move_sampling import MoveSampler
from metareg.optimizers.operators.screening import build_screened_start
from metareg.optimizers.operators.starts import build_random_start, sample_equal_size_masks
from metareg.optimizers.run import Run
from metareg.optimizers.walk import Walk
from metareg.support.arrays import Mask
from metareg.support.checks import check_choice

STRONGEST_SETTINGS: dict[str, Any] = {"init": "screened", "guided": True}


def find_screened_start(run: Run) -> Mask:
    """Find the start that ``init="screened"`` gives the built-in optimizers.

    From a random start, it measures each bit's effect on the objective, and sets the best bits
    together. It uses only objective values, and every evaluation counts against the budget.

    Parameters
    ----------
    run : Run
        The run whose budget and random generator it uses. Each call makes a new start.

    Returns
    -------
    ndarray of bool, shape (n_var,)
        A feasible mask.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> def search(run):
    ...     Walk(run, find_screened_start(run)).descend()
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> minimize(problem, search).mask.nonzero()[0].tolist()
    [0, 2, 3, 20]
    """
    return build_screened_start(run, BitEffects(run)).mask.copy()


class Initializer:
    """Creates the start of a search and of each restart, and the `sampler` of its moves.

    A guided sampler shares its estimates with the screening, so it starts from measured effects.
    """

    def __init__(self, run: Run, init: str, guided: bool = False) -> None:
        check_choice("init", init, ("random", "screened"))
        if not isinstance(guided, bool | np.bool_):
            raise ValueError(f"guided must be True or False, not {guided!r}.")
        self.run, self.is_screened = run, init == "screened"
        self._effects = BitEffects(run)
        self.sampler = self._effects if guided else MoveSampler(run)
        if guided and not self.is_screened:
            self._effects.shuffle_ties()

    def create_walk(self) -> Walk:
        """Start a walk at a random or a screened start."""
        if self.is_screened:
            return build_screened_start(self.run, self._effects)
        return build_random_start(self.run)

    def create_population(self, size: int) -> Mask:
        """Return random masks of any sizes, or a screened start followed by mutants of it."""
        if self.is_screened:
            return self.create_unique_population(size, MoveMutation(self.sampler))
        return self.run.with_start(self.run.problem.sample(self.run.rng, size))

    def create_unique_population(self, size: int, mutation: MoveMutation) -> Mask:
        """Return random masks of one size, or copies of a screened start, made unique."""
        run = self.run
        if self.is_screened:
            return mutation(np.tile(self.create_walk().mask, (size, 1)))
        return mutation(run.with_start(sample_equal_size_masks(run.problem, size, run.rng)))
