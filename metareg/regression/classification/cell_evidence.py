"""The evidence that one of a row's predictors is an error, from the row's other cells.

The continuous columns are made symmetric and modelled as jointly t-distributed, given the dummies.
A row that is far out in several columns at once gives little evidence: it is only unusual.
"""

from typing import NamedTuple

import numpy as np

from metareg.kernels.cells import add_evidence, fit_cell_model
from metareg.kernels.parameters import CELLS
from metareg.kernels.shared_linalg import get_shared_linalg
from metareg.regression.classification.transforms import ColumnDistribution, describe_column
from metareg.regression.columns import ColumnKinds
from metareg.support.arrays import Floats, Ints

MAX_SCORE = 1e6
MAX_JOINT_COLUMNS = 50  # Beyond this many columns, each is modelled alone.
BLOCK_CELLS = 2**15  # Cells scored at a time


class CellEvidence(NamedTuple):
    """Each row's Bayes factor for an error in a predictor, and that times the density of y."""

    odds: Floats
    density: Floats


def compute_cell_evidence(
    X: Floats, y: Floats, kinds: ColumnKinds, sample: Ints | slice
) -> CellEvidence:
    """Test every continuous predictor of every row, by a model of the rows in `sample`."""
    odds, density = np.zeros(len(y)), np.zeros(len(y))
    continuous, size = kinds.continuous, len(y[sample])
    if not len(continuous):
        return CellEvidence(odds, density)
    log = _describe_sample(y, sample)[0].fit_log(CELLS.max_skew)
    response, dummies = log(y), kinds.dummies[: size // 10]
    for group in [continuous] if len(continuous) <= MAX_JOINT_COLUMNS else continuous[:, None]:
        model = _CellModel(X, group, dummies[: 4 * len(group)], sample, len(continuous))
        cells, scores = model.compute_scores(X[sample], response[sample])
        model.fit(scores)
        if isinstance(sample, slice):
            model.add_evidence(cells, scores, odds, density)
            continue
        length = BLOCK_CELLS // len(group)
        for start in range(0, len(y), length):
            rows = slice(start, start + length)
            model.add_evidence(
                *model.compute_scores(X[rows], response[rows]), odds[rows], density[rows]
            )
    return CellEvidence(odds, density * log.compute_slope(y))


def _describe_sample(column: Floats, sample: Ints | slice) -> tuple[ColumnDistribution, int]:
    """Describe the sample, or the whole of a column with few values. Also count the rows used."""
    found = describe_column(part := column[sample])
    if len(found.values) > 10 or len(part) == len(column):
        return found, len(part)
    return describe_column(column), len(column)


class _CellModel:
    """Some predictors' scores and the response's, as `metareg.kernels.cells` models them.

    Any of `predictor_count` continuous predictors may be in error.
    """

    def __init__(
        self, X: Floats, continuous: Ints, dummies: Ints, sample: Ints | slice, predictor_count: int
    ) -> None:
        self.continuous, self.dummies, self.predictor_count = continuous, dummies, predictor_count
        self.shapes = [_describe_sample(X[:, j], sample) for j in continuous.tolist()]
        self.logs = [each.fit_log(CELLS.max_skew) for each, _ in self.shapes]
        self.levels, self.first = X[0, dummies, None], 1 + len(dummies)

    def compute_scores(self, X: Floats, response: Floats) -> tuple[Floats, Floats]:
        """Gather the cells by column; and a constant, the dummies and the scores."""
        cells = np.ascontiguousarray(X.T[self.continuous])
        scores = np.empty((self.first + len(cells) + 1, len(response)))
        scores[0], scores[self.first : -1], scores[-1] = 1, cells, response
        if len(self.dummies):
            scores[1 : self.first] = X.T[self.dummies] == self.levels
        for j, log in enumerate(self.logs, self.first):
            log.apply_in_place(scores[j], CELLS.log_limit)
        return cells, scores.clip(-MAX_SCORE, MAX_SCORE, out=scores)

    def fit(self, scores: Floats) -> None:
        """Fit the rows whose scores are typical, and then those whose errors are too."""
        self.size = scores.shape[1]
        typical = np.abs(scores).max(axis=0) < CELLS.max_fitted_score
        if 2 * np.count_nonzero(typical) < self.size:
            typical[:] = True
        self._fit_rows(scores, typical.astype(float))
        typical &= np.abs(self._compute_errors(scores)[1]).max(axis=0) < CELLS.max_fitted_score
        self._fit_rows(scores, typical.astype(float))

    def _fit_rows(self, scores: Floats, weights: Floats) -> None:
        width, square = len(scores) - self.first, (len(scores), len(scores))
        self.means, self.whitening = np.zeros((width, self.first)), np.zeros((width, width))
        fit_cell_model(
            scores,
            weights,
            np.zeros(square),
            np.zeros(square),
            self.means,
            self.whitening,
            get_shared_linalg(),
        )

    def _compute_errors(self, scores: Floats) -> tuple[Floats, Floats]:
        """Compute the centred scores, and their standardised errors."""
        centred = scores[self.first :] - self.means.dot(scores[: self.first])
        return centred, self.whitening.dot(centred)

    def add_evidence(self, cells: Floats, scores: Floats, odds: Floats, density: Floats) -> None:
        """Add to `odds` and to the density of the response's score the evidence of these rows."""
        centred, errors = self._compute_errors(scores)
        distances = self.whitening.diagonal()[:-1].dot((errors * centred)[:-1])
        model = self.whitening, errors, distances, self.size, self.predictor_count
        for j, (each, rows) in enumerate(self.shapes):
            column = each.values, each.counts, float(rows), each.centre, each.scale
            add_evidence(j, cells[j], column, *model, odds, density)
