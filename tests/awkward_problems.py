"""Small problems that invite a false proof, and their optima by plain enumeration."""

import itertools

import numpy as np

from metareg.problems import ALTSCM, LTS, MLTSCM, OutlierDetection

KINDS = [
    "normal",
    "cluster",
    "integers",
    "copies",
    "dummies",
    "rare dummy",
    "steep exact fit",
    "steep fit",
    "far rows",
    "collinear",
    "redundant",
    "offset",
]
OBJECTIVES = [
    "lts",
    "lts",
    "ridge",
    "weighted",
    "origin",
    "aic",
    "bic",
    "icomp",
    "altscm",
    "mltscm",
]


def generate_data(kind, n, p, rng):
    X = rng.normal(size=(n, p))
    y = X.sum(axis=1) + rng.standard_t(2, n)
    majority = slice(0, rng.integers(n // 2, n))
    match kind:
        case "cluster":
            X[majority.stop :] += 8
        case "integers":
            X, y = rng.integers(0, 3, (n, p)).astype(float), rng.integers(0, 4, n).astype(float)
        case "copies":
            rows = rng.integers(0, p + 4, n)
            X, y = X[rows], y[rows]
        case "dummies":
            X[:, -2:] = (rng.integers(0, 3, (n, 1)) == [1, 2])[:, -p:]
        case "rare dummy":
            X[:, 0] = np.arange(n) < rng.integers(1, 4)
            y[:3] += 20 * rng.normal(size=3)
        case "steep exact fit" | "steep fit":
            slope = 10.0 ** rng.integers(2, 8)
            noise = 0.01 * (kind == "steep fit") * rng.normal(size=n)
            X[majority, 0] = ((y + noise) / slope)[majority]
        case "far rows":
            X[0] *= 10.0 ** rng.integers(2, 7)
            y[1] *= 10.0 ** rng.integers(2, 9)
        case "collinear":
            X[:, -1] = X[:, 0] + 10.0 ** -rng.integers(2, 7) * rng.normal(size=n)
        case "redundant":
            X[:, -1] = 2 * X[:, 0]
        case "offset":
            X, y = 1e-3 * X + 50, 1e4 * y + 1e7
    return X, y


def generate_problem(seed):
    rng = np.random.default_rng(seed)
    kind, objective = KINDS[seed % len(KINDS)], rng.choice(OBJECTIVES)
    n, p = rng.integers(9, 14), rng.integers(1, 4)
    X, y = generate_data(kind, n, p, rng)
    h = int(rng.integers(max(p + 2, n // 2), n))
    builders = {
        "lts": lambda: LTS(X, y, h),
        "ridge": lambda: LTS(X, y, h, ridge=10.0 ** rng.integers(-4, 2)),
        "weighted": lambda: LTS(X, y, h, weights=rng.lognormal(size=n)),
        "origin": lambda: LTS(X, y, h, fit_intercept=False),
        "altscm": lambda: ALTSCM(X, y, h, rng.lognormal(), norm=rng.choice([1, 2, np.inf])),
        "mltscm": lambda: MLTSCM(X, y, h, 0.1 * rng.lognormal()),
    }
    if objective in builders:
        return builders[objective]()
    return OutlierDetection(X, y, str(objective), kappa=rng.choice([0.5, 1.5, 3]))


def list_masks(problem):
    sizes = range(problem.limits[0].low, problem.max_outliers + 1)
    subsets = [rows for m in sizes for rows in itertools.combinations(range(problem.n), m)]
    masks = np.zeros((len(subsets), problem.n), dtype=bool)
    for mask, rows in zip(masks, subsets, strict=True):
        mask[list(rows)] = True
    return masks
