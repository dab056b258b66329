"""A small problem with several objectives, and its indicators in plain NumPy."""

import itertools

import numpy as np

from metareg import compare
from metareg.problems import SubsetProblem


class Sums(SubsetProblem):
    """The sum of each column over the kept rows."""

    objectives = ("cost", "weight")
    factors = 1

    def score(self, mask):
        return tuple(self.X[~mask].sum(axis=0) * self.factors)


def build_sums(objectives=Sums.objectives, seed=0, factors=1):
    attributes = {"objectives": objectives, "factors": np.array(factors)}
    X = np.random.default_rng(seed).integers(1, 100, (12, len(objectives)))
    return type("Sums", (Sums,), attributes)(X.astype(float), h=6)


def enumerate_front(problem):
    masks = [np.isin(range(12), rows) for rows in itertools.combinations(range(12), 6)]
    return filter_dominated(problem.objective(masks))


def sample_masks(run, count=1000):
    run.evaluate(run.problem.sample(run.rng, count))


def fail(run):
    raise RuntimeError("no front")


def run_front_study(optimizers=("random",), problems=None, evals=60, **options):
    problems = problems or {"sums": build_sums()}
    return compare(problems, optimizers, evals, **{"seeds": 3, "progress": False} | options)


def filter_dominated(points):
    points = np.unique(points, axis=0)
    return points[(points[:, None] >= points).all(axis=2).sum(axis=1) == 1]


def normalise_points(points, front):
    return (points - front.min(axis=0)) / np.ptp(front, axis=0)


def compute_hypervolume(points, front):
    """Sum the dominated cells of the grid that the points' coordinates span."""
    points = np.minimum(normalise_points(points, front), 1.1)
    edges = [np.unique([*column, 1.1]) for column in points.T]
    corners = np.array(list(itertools.product(*(each[:-1] for each in edges))))
    volumes = np.prod(list(itertools.product(*map(np.diff, edges))), axis=-1)
    if not len(corners):
        return 0.0
    return volumes[(corners[:, None] >= points).all(axis=2).any(axis=1)].sum()


def compute_igd_plus(points, front):
    excess = normalise_points(points, front) - normalise_points(front, front)[:, None]
    return np.linalg.norm(np.maximum(excess, 0), axis=2).min(axis=1).mean()
