"""The base of ALTSCM and MLTSCM: LTS with a penalty on ill conditioning."""

import math
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from metareg.kernels.compiler import compiled_methods
from metareg.kernels.least_squares import create_subset_fit
from metareg.kernels.moves import NO_BIT, Moves
from metareg.problems.lts import LTS
from metareg.support.arrays import Floats, Mask
from metareg.support.checks import check_number


class PenalisedMoves(Moves, Protocol):
    """A move evaluator that also computes the penalty of its last proposal."""

    def propose_fit(self, first: int, second: int) -> float:
        """Propose a move as `propose` does, but return only its RSS."""

    def compute_penalty(self) -> float:
        """Return the measure of conditioning, before μ multiplies it."""


@compiled_methods
class PenaltyMoves(NamedTuple):
    """A move evaluator whose objective is the penalty of `penalised` alone."""

    mask: Mask
    penalised: PenalisedMoves

    def propose(self, first: int, second: int) -> float:
        """Return the penalty with up to two bits flipped."""
        self.penalised.propose_fit(first, second)
        return self.penalised.compute_penalty()

    def accept(self) -> None:
        """Make the last proposal the current mask."""
        self.penalised.accept()


class PenalisedLTS(LTS):
    """RSS + μ × a measure of G's conditioning that is at least 1."""

    def _compute_default_h(self) -> int:
        return max(self.three_quarters_h, super()._compute_default_h())

    def _build_penalised_moves(self, mu: float) -> PenalisedMoves:
        raise NotImplementedError

    def _compute_weighted_design(self) -> Floats:
        return (self.design.T * self.basis.root_weights).T

    def _set_mu(self, mu: float | None) -> None:
        if mu is None:
            mask, rss = self.fit_pilot()
            penalty = self.penalty(mask)
            mu = rss / (penalty if penalty < math.inf else self.penalty(np.zeros_like(mask)))
        self.mu = check_number("mu", mu)

    def _build_moves(self) -> Moves:
        return self._build_penalised_moves(self.mu) if self.mu else create_subset_fit(self.basis)

    def penalty(self, mask: ArrayLike) -> float:
        """Measure the conditioning of the kept rows.

        Parameters
        ----------
        mask : array_like of bool, shape (n_var,)
            True for the excluded rows.

        Returns
        -------
        float
            The penalty, before μ multiplies it.
        """
        moves = create_penalty_moves(self)
        moves.mask[:] = self.as_masks(mask)
        return float(moves.propose(NO_BIT, NO_BIT))

    @cached_property
    def relaxation(self) -> LTS:
        """The same problem without the penalty on conditioning."""
        return LTS(self.X, self.y, self.h, self.ridge, self.fit_intercept, self.weights)

    def rss_limit(self, objective: float, aside: int) -> float:
        """Bound the RSS of a better mask, given that the penalty is at least μ.

        Parameters
        ----------
        objective : float
            The objective of the incumbent mask.
        aside : int
            The number of rows that the mask excludes.

        Returns
        -------
        float
            The largest RSS that such a mask can have; infinite if no bound is known.
        """
        return objective - self.mu


def create_penalty_moves(problem: PenalisedLTS) -> Moves:
    """Create a move evaluator of the problem's penalty, before μ multiplies it."""
    penalised = problem._build_penalised_moves(1.0)
    return PenaltyMoves(penalised.mask, penalised)
