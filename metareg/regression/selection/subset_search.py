"""The subset of terms with the least n log RSS plus penalties, found from a QR factor alone."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from metareg.regression.selection.terms import Terms
from metareg.support.arrays import Floats, Ints, Mask

MAX_BRANCHED_TERMS = 32
#: Of one level of the tree. All subsets of 20 columns fit, and pruning usually allows more.
MAX_LEVEL_CELLS = 5_000_000
SWAP_CANDIDATE_COUNT = 3  # For each selected column
MIN_IMPROVEMENT = 1e-7


@dataclass(frozen=True)
class SubsetCriterion:
    """`row_count` log(RSS + `min_rss`), plus the `penalties` of the selected terms.

    `factor` is the upper triangular factor of independent predictors and then the response.
    """

    factor: Floats
    terms: Terms
    penalties: Floats
    row_count: int
    min_rss: float

    def compute_deviance(self, rss: Floats) -> Floats:
        """Compute the criterion without its penalties."""
        return self.row_count * np.log(np.maximum(rss, 0) + self.min_rss)

    def sweep_terms(self, selected: Mask) -> Floats:
        """Compute the Gram matrix swept on the `selected` terms, by QR for accuracy.

        Its last entry is the RSS. Eliminating a block from it adds or removes those columns.
        """
        inside = np.append(selected[self.terms.owners], False)
        order, size = np.argsort(~inside, kind="stable"), np.count_nonzero(inside)
        factor = np.linalg.qr(self.factor[:, order], mode="r")
        inverse = solve_triangular(factor[:size, :size], np.eye(size), check_finite=False)
        slopes, rest = inverse @ factor[:size, size:], factor[size:, size:]
        swept = np.block([[-inverse @ inverse.T, slopes], [slopes.T, rest.T @ rest]])
        return swept[np.ix_(order.argsort(), order.argsort())]

    def compute_flip_deviances(self, swept: Floats, flips: Mask) -> Floats:
        """Compute the deviance after adding or removing the terms in each row of `flips`."""
        columns = flips[:, self.terms.owners]
        sizes, rss = columns.sum(axis=1), np.full(len(flips), swept[-1, -1])
        for size in np.unique(sizes[sizes > 0]):
            indices = columns[sizes == size].nonzero()[1].reshape(-1, size)
            blocks, products = swept[indices[:, :, None], indices[:, None]], swept[indices, -1]
            solutions = np.linalg.solve(blocks, products[..., None])[..., 0]
            rss[sizes == size] -= np.vecdot(products, solutions)
        return self.compute_deviance(rss)

    def compute_removal_losses(self, swept: Floats, indices: Ints) -> Floats:
        """Compute how much the deviance rises without each of the selected terms at `indices`."""
        flips = indices[:, None] == np.arange(len(self.penalties))
        return self.compute_flip_deviances(swept, flips) - self.compute_deviance(swept[-1, -1])


def find_best_subset(criterion: SubsetCriterion) -> Mask:
    """Descend from the terms that the full model supports, and then branch if the terms are few."""
    count = len(criterion.penalties)
    swept = criterion.sweep_terms(np.ones(count, dtype=bool))
    margins = criterion.compute_removal_losses(swept, np.arange(count)) - criterion.penalties
    best, score = _descend(criterion, criterion.terms.add_required(margins > 0))
    if count <= MAX_BRANCHED_TERMS:
        start = _branch_and_bound(criterion, swept, np.lexsort([-margins, ~best]), score)
    else:  # Correlated terms can be useful together, though none is given all others.
        start = criterion.terms.add_required(margins > -0.75 * criterion.penalties)
    if start is None:
        return best
    other, other_score = _descend(criterion, start)
    return other if other_score < score else best


def _descend(criterion: SubsetCriterion, selected: Mask) -> tuple[Mask, float]:
    """Apply the best addition, removal or swap until none improves. Also return the score."""
    best, best_score = selected, np.inf
    while True:
        swept = criterion.sweep_terms(selected)
        score = float(criterion.compute_deviance(swept[-1, -1]) + criterion.penalties @ selected)
        if score >= best_score - MIN_IMPROVEMENT:
            return best, best_score
        best, best_score, flips = selected, score, _list_moves(criterion.terms, selected, swept)
        scores = criterion.compute_flip_deviances(swept, flips)
        scores += (flips ^ selected) @ criterion.penalties
        if scores.min(initial=np.inf) >= score:
            return best, best_score
        selected = selected ^ flips[scores.argmin()]


def _list_moves(terms: Terms, selected: Mask, swept: Floats) -> Mask:
    """List the terms that each move flips. A swap exchanges closely correlated columns."""
    owners, requires = terms
    flips = np.where(selected[:, None], requires.T & selected, requires & ~selected)
    inside, outside = np.flatnonzero(selected[owners]), np.flatnonzero(~selected[owners])
    coupling = swept[np.ix_(inside, outside)] ** 2 / swept.diagonal()[outside]
    added = owners[outside[np.argsort(-coupling, axis=1)[:, :SWAP_CANDIDATE_COUNT]]]
    removed, added = owners[inside].repeat(added.shape[1]), added.ravel()
    return np.vstack([flips, (flips[removed] | flips[added])[~requires[added, removed]]])


def _branch_and_bound(
    criterion: SubsetCriterion, swept: Floats, order: Ints, max_score: float
) -> Mask | None:
    """Find the best subset that scores below `max_score`, deciding the terms in `order`.

    A node's bound has the RSS with all undecided terms, and the penalties of the kept ones
    (Furnival and Wilson 1974). A level beyond `MAX_LEVEL_CELLS` keeps only its best nodes.
    """
    owners, requires = criterion.terms
    columns = np.append(np.argsort(order.argsort()[owners], kind="stable"), len(owners))
    nodes = swept[np.ix_(columns, columns)][None]
    kept, decided = np.zeros((1, len(order)), dtype=bool), np.zeros(len(order), dtype=bool)
    for term in order:
        size = np.count_nonzero(owners == term)
        cross, rest = nodes[:, :size, size:], nodes[:, size:, size:]
        pivots = nodes[:, :size, :size]
        solutions = cross / pivots if size == 1 else np.linalg.solve(pivots, cross)
        rss = rest[:, -1, -1] - [[0], [1]] * np.vecdot(cross[..., -1], solutions[..., -1])
        bounds = criterion.compute_deviance(rss) + kept @ criterion.penalties
        bounds[0] += criterion.penalties[term]  # Row 0 keeps the term, and row 1 removes it.
        bounds[0, ~kept[:, requires[term] & decided].all(axis=1)] = np.inf
        bounds[1, kept[:, requires[:, term]].any(axis=1)] = np.inf
        live = np.flatnonzero(bounds < max_score - MIN_IMPROVEMENT)
        if not len(live):
            return None
        live = live[bounds.flat[live].argsort()[: max(1, MAX_LEVEL_CELLS // rest[0].size)]]
        branches, parents = np.divmod(live, len(nodes))
        removed = parents[branches == 1]
        nodes, kept = rest[parents], kept[parents]
        nodes[branches == 1] -= np.einsum("kji,kjl->kil", cross[removed], solutions[removed])
        kept[:, term], decided[term] = branches == 0, True
    return kept[0]
