"""The reweighted trimmed likelihood of a binomial or count response."""

import numpy as np

from metareg.optimizers.registry import Optimizer
from metareg.optimizers.run import Run
from metareg.optimizers.structured.descent import Descent, expand_masks
from metareg.regression.classification.glm import fit_kept_responses, reweight_responses
from metareg.regression.estimate import Estimate
from metareg.regression.methods.registry import register_method
from metareg.regression.models.glm import GeneralizedModel
from metareg.regression.row_order import fit_in_canonical_order
from metareg.regression.task import FitTask

MIN_SAMPLE_SIZE, SAMPLE_ROWS_PER_COEFFICIENT = 400, 20
RANDOM_START_COUNT = 4


@register_method("trimmed-likelihood", "Trimmed likelihood, reweighted")
def fit_trimmed_likelihood(task: FitTask, h: int | None = None) -> Estimate:
    """Minimise the deviance of h rows, then classify every row and fit the inliers."""
    return fit_in_canonical_order(task, lambda task: _search_and_fit(task, h))


def _search_and_fit(task: FitTask, h: int | None) -> Estimate:
    model = GeneralizedModel.from_task(task, h)
    raw = task.run_search(model.problem, SHORT_SEARCH if task.reweight else "auto")
    reweights = task.reweight and (h is None or raw.mask.any())
    fit = (reweight_responses if reweights else fit_kept_responses)(model, raw.mask)
    return Estimate("trimmed-likelihood", *fit, {"h": model.problem.h}, raw)


def _run_short_search(run: Run) -> None:
    """Screen a few starts on a sample, and take one step on all rows. EM converges from there."""
    problem, run.rescores = run.problem.relaxation, False
    assert problem is not None
    n, size = problem.n, max(MIN_SAMPLE_SIZE, SAMPLE_ROWS_PER_COEFFICIENT * problem.max_rank)
    if run.budgeted or problem.h == n:
        # Evaluate one feasible mask first, so that `run.best_mask` is set if the budget expires.
        run.evaluate(run.problem.decode(np.zeros(n)))
    if problem.h == n:
        return
    rows = np.arange(0, n, max(1, n // size))  # The rows are sorted by y, so this is stratified.
    descent = Descent(run, problem, rows if len(rows) < n else None)
    order = problem.sort_by_centrality(rows)
    starts = problem.build_deterministic_starts(order)
    starts = np.vstack([starts, descent.build_random_starts(RANDOM_START_COUNT, order)])
    best = descent.screen_starts(starts, 1)
    if len(rows) < n:
        Descent(run, problem)(expand_masks(best, rows, n), steps=1)


SHORT_SEARCH = Optimizer("auto", _run_short_search, structured=True, evals=None)
