"""Newton's method for a binomial or Poisson deviance, and its fit to a subset of the rows."""

import math
from typing import NamedTuple, Self

import numpy as np
from numba import typeof, types

from metareg.kernels.addresses import get_function_address, load
from metareg.kernels.basis import Basis
from metareg.kernels.compiler import addressable_kernel, compiled_methods, kernel
from metareg.kernels.linalg import (
    add_multiple,
    back_substitute,
    clear,
    dot,
    forward_substitute,
    weighted_dot,
)
from metareg.kernels.moves import NO_BIT, flip_bits
from metareg.kernels.shared_linalg import SharedLinalg, get_shared_linalg
from metareg.support.arrays import Floats, Ints, Mask
from metareg.support.families import Family

MAX_PREDICTOR = 100.0  # A linear predictor is clipped here, so that no square overflows.
MAX_STEPS, MAX_HALVINGS = 100, 60
TOLERANCE = 1e-8  # A step that lowers the deviance by less is the last one.


class Responses(NamedTuple):
    """Each row's response and trials, its offset, and its saturated negative log-likelihood."""

    y: Floats
    trials: Floats
    offsets: Floats
    saturated: Floats
    is_binomial: bool


class LikelihoodBasis(Basis):
    """Working coordinates in which zero coefficients give the median linear predictor."""

    def __init__(
        self,
        X: Floats,
        y: Floats,
        intercept: bool,
        family: Family,
        trials: Floats,
        offset: Floats,
        weights: Floats,
    ) -> None:
        link = family.compute_link((y + 0.5) / (trials + family.has_trials))
        super().__init__(X, link - offset, intercept)
        offsets, saturated = offset + self.units.centre[-1], family.compute_saturated(y, trials)
        self.responses = Responses(y.copy(), trials.copy(), offsets, saturated, family.has_trials)
        self.prior_weights = weights.copy()
        self.is_binary = family.has_trials and bool(trials.max() == 1)

    def take(self, rows: Ints) -> Self:
        """Restrict the basis to some of the rows."""
        part, (y, trials, offsets, saturated, is_binomial) = super().take(rows), self.responses
        part.responses = Responses(
            y[rows], trials[rows], offsets[rows], saturated[rows], is_binomial
        )
        part.prior_weights = self.prior_weights[rows]
        return part


class DevianceSolver(NamedTuple):
    """The state of Newton's method. The caller writes to `weights`, and `beta` is a warm start.

    `predictor`, `errors` (y minus its mean), `variances` and `deviances` belong to `beta`. `factor`
    is the Cholesky factor of the information before the last step.
    """

    columns: Floats
    responses: Responses
    ridge: float
    weights: Floats
    predictor: Floats
    errors: Floats
    variances: Floats
    deviances: Floats
    curvatures: Floats
    beta: Floats
    step: Floats
    gram: Floats
    factor: Floats
    linalg: SharedLinalg


def _allocate_solver(
    columns: Floats, responses: Responses, ridge: float, linalg: SharedLinalg
) -> DevianceSolver:
    size, n = columns.shape
    buffers = *np.zeros((6, n)), *np.zeros((2, size)), *np.zeros((2, size, size))
    return DevianceSolver(columns, responses, float(ridge), *buffers, linalg)  # type: ignore[call-arg]


def create_solver(basis: LikelihoodBasis, ridge: float) -> DevianceSolver:
    """Create a solver with zero coefficients and zero weights."""
    return _allocate_solver(basis.columns[:-1], basis.responses, ridge, get_shared_linalg())


@kernel
def compute_moments(predictor: float, trials: float, is_binomial: bool) -> tuple[float, float]:
    """Return a row's mean and its variance without overdispersion."""
    mean = math.exp(min(max(predictor, -MAX_PREDICTOR), MAX_PREDICTOR))
    if not is_binomial:
        return mean, mean
    failure = 1 / (1 + mean)
    return trials * mean * failure, trials * mean * failure * failure


@kernel
def _evaluate_deviance(solver: DevianceSolver) -> float:
    """Fill the rows' values at `beta`, and return the weighted, penalised deviance."""
    y, trials, offsets, saturated, is_binomial = solver.responses
    clear(solver.predictor)
    solver.linalg.subtract_fit(solver.columns, solver.beta, solver.predictor, solver.predictor)
    for i in range(len(y)):
        solver.predictor[i] = predictor = offsets[i] - solver.predictor[i]
        mean, variance = compute_moments(predictor, trials[i], is_binomial)
        cumulant = mean * max(1.0, predictor - MAX_PREDICTOR)
        if is_binomial:
            cumulant = trials[i] * (math.log(mean / variance) + max(0.0, predictor - MAX_PREDICTOR))
        solver.errors[i], solver.variances[i] = y[i] - mean, variance
        solver.deviances[i] = 2 * (cumulant - y[i] * predictor - saturated[i])
    return dot(solver.weights, solver.deviances) + solver.ridge * dot(solver.beta, solver.beta)


@kernel
def _compute_step(solver: DevianceSolver) -> float:
    """Fill `step` with Newton's, and return the decrease in the deviance that it predicts."""
    step = solver.step
    for i in range(len(solver.weights)):
        solver.curvatures[i] = solver.weights[i] * solver.variances[i]
    clear(solver.gram)
    solver.linalg.add_products(solver.columns, solver.curvatures, solver.gram)
    for j in range(len(step)):
        solver.gram[j, j] += solver.ridge
        score = weighted_dot(solver.columns[j], solver.errors, solver.weights)
        step[j] = score - solver.ridge * solver.beta[j]
    solver.linalg.cholesky(solver.gram, solver.factor, len(step))
    forward_substitute(solver.factor, step)
    decrease = dot(step, step)
    back_substitute(solver.factor, step)
    return decrease


@addressable_kernel
def minimise_deviance(solver: DevianceSolver, max_steps: int) -> float:
    """Take Newton steps, each halved until it descends. Return the penalised deviance."""
    previous, step_count, halving_count, converged = math.inf, 0, 0, False
    while True:
        value = _evaluate_deviance(solver)
        if not converged and value > previous + 1e-7 * (1 + abs(previous)):
            halving_count += 1
            converged = halving_count > MAX_HALVINGS
            add_multiple(solver.step, -0.5, solver.step)
            add_multiple(solver.beta, -1.0, solver.step)
            continue
        if converged or step_count == max_steps:
            return value
        converged = not _compute_step(solver) > TOLERANCE
        previous, step_count, halving_count = value, step_count + 1, 0
        add_multiple(solver.beta, 1.0, solver.step)


_EMPTY = np.empty(0)
_NO_RESPONSES = Responses(_EMPTY, _EMPTY, _EMPTY, _EMPTY, False)
_SOLVER = typeof(_allocate_solver(np.empty((1, 0)), _NO_RESPONSES, 0, SharedLinalg(0, 0, 0, 0)))
_MINIMISE = types.FunctionType(types.float64(_SOLVER, types.intp))


@compiled_methods
class SubsetLikelihood(NamedTuple):
    """The fit to the kept rows, as a `Trimmer` and as `Moves`. It has no update formula."""

    mask: Mask
    residuals: Floats
    prior_weights: Floats
    proposal: Ints
    solver: DevianceSolver
    minimise_address: int

    def minimise(self, is_cold: bool) -> float:
        """Fit the kept rows, from the last coefficients unless those fit them badly."""
        solver, old_deviance, new_deviance = self.solver, 0.0, 0.0
        for i in range(len(self.mask)):
            old_deviance += solver.weights[i] * solver.deviances[i]
            solver.weights[i] = 0.0 if self.mask[i] else self.prior_weights[i]
            new_deviance += solver.weights[i] * solver.deviances[i]
        if is_cold or not new_deviance < 4 * old_deviance + 20:
            clear(solver.beta)
        return max(0.0, load(self.minimise_address, _MINIMISE)(solver, MAX_STEPS))

    def refit(self) -> float:
        """Fit the kept rows, and fill `residuals` with the deviance residuals."""
        value, solver = self.minimise(False), self.solver
        for i in range(len(self.mask)):
            size = math.sqrt(max(self.prior_weights[i] * solver.deviances[i], 0.0))
            self.residuals[i] = math.copysign(size, solver.errors[i])
        return value

    def whiten(self, out: Floats) -> int:
        """Write vectors whose products are the hat matrix of the last fit."""
        solver = self.solver
        solver.linalg.whiten(solver.factor, solver.columns, 0, out)
        for i in range(len(self.mask)):
            scale = math.sqrt(self.prior_weights[i] * solver.variances[i])
            for j in range(len(out)):
                out[j, i] *= scale
        return len(out)

    def propose(self, first: int, second: int) -> float:
        """Return the objective with up to two bits flipped."""
        self.proposal[0], self.proposal[1] = first, second
        flip_bits(self.mask, first, second)
        value = self.minimise(first == NO_BIT and second == NO_BIT)
        flip_bits(self.mask, first, second)
        return value

    def accept(self) -> None:
        """Make the last proposal the current mask."""
        flip_bits(self.mask, self.proposal[0], self.proposal[1])


def create_subset_likelihood(basis: LikelihoodBasis, ridge: float) -> SubsetLikelihood:
    """Create a fit that keeps every row."""
    return SubsetLikelihood(
        np.zeros(basis.n, dtype=bool),
        np.empty(basis.n),
        basis.prior_weights,
        np.full(2, NO_BIT, dtype=np.intp),
        create_solver(basis, ridge),
        get_function_address(minimise_deviance, _MINIMISE),
    )
