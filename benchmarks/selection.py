"""`select=True`: recovery of the true predictors, inference after selection, and real tables.

    python benchmarks/selection.py recovery|inference|tables [replications] [seed]

The reference for recovery is best-subset BIC on the clean rows, found by branch and bound. `tables`
needs the `benchmarks` extra.
"""

from common import print_table  # isort: skip

import itertools
import sys

import numpy as np
import pandas as pd
from real_tables import as_arrays, load_tables

import metareg

PREDICTOR_COUNT, ACTIVE_COUNT, OUTLIER_FRACTION = 20, 5, 0.1
DESIGNS = [(60, 0.0, 1.0), (60, 0.5, 1.0), (100, 0.8, 1.0), (200, 0.5, 0.35), (1000, 0.5, 0.2)]
KINDS = "clean", "all", "active", "inactive", "cell", "cluster", "heteroscedastic", "skewed"
NOISE_COLUMN_COUNT, ERROR_FRACTION = 10, 0.05


def simulate_table(rng, n, correlation, slope, kind):
    """Return X, y, the slopes and the clean rows. Correlations decay with the columns' distance."""
    lags = np.abs(np.subtract.outer(*[np.arange(PREDICTOR_COUNT)] * 2))
    X = rng.normal(size=(n, PREDICTOR_COUNT)) @ np.linalg.cholesky(correlation**lags).T
    X = np.exp(X) / np.exp(X).std() if kind == "skewed" else X
    order, slopes = rng.permutation(PREDICTOR_COUNT), np.zeros(PREDICTOR_COUNT)
    active, inactive = order[:ACTIVE_COUNT], order[ACTIVE_COUNT:]
    slopes[active] = slope * rng.choice([-1, 1], ACTIVE_COUNT)
    scale = np.exp(X[:, inactive[:2]].sum(axis=1) / 3) if kind == "heteroscedastic" else np.ones(n)
    y = X @ slopes + rng.normal(size=n) * scale / np.sqrt(np.mean(scale**2))
    count = 0 if kind in ("clean", "heteroscedastic", "skewed") else round(OUTLIER_FRACTION * n)
    shift = rng.uniform(4, 10)
    if kind == "all":
        X[:count] += shift
    elif kind == "active":
        X[:count, active] += shift * np.sign(slopes[active])
    elif kind == "inactive":
        X[:count, inactive] += shift
    elif kind == "cell":  # Errors in one active predictor, which pull its slope towards 0
        X[:count, active[0]] += 2 * shift * rng.choice([-1, 1], count)
    elif kind == "cluster":
        X[:count] = shift / 2 + 0.1 * X[:count]
        y[:count] = X[:count] @ slopes
    if kind in ("all", "inactive", "cluster"):
        y[:count] += rng.uniform(10, 20) + (X[:count] @ slopes - y[:count]) * (kind == "all")
    return X, y, slopes, np.arange(n) >= count


def is_bic_optimum(X, y, subset):
    """Tell whether no subset has a lower BIC, by a depth-first search that prunes by the RSS."""
    n, p = X.shape
    gram = np.cov(np.column_stack([X, y]).T)

    def compute_deviance(columns):
        products = gram[columns, -1]
        slopes = np.linalg.solve(gram[np.ix_(columns, columns)], products)
        return n * np.log(gram[-1, -1] - products @ slopes)

    def has_better_subset(kept, free, deviance):
        if deviance + len(kept) * np.log(n) >= limit:
            return False
        if not free:
            return True
        first, *rest = free
        return has_better_subset(kept, rest, compute_deviance(kept + rest)) or has_better_subset(
            [*kept, first], rest, deviance
        )

    limit = compute_deviance(subset) + len(subset) * np.log(n) - 1e-9
    order = subset + [j for j in range(p) if j not in subset]
    return not has_better_subset([], order, compute_deviance(order))


def measure_recovery(rng, replications):
    rows = []
    for design, kind in itertools.product(DESIGNS, KINDS):
        for _ in range(replications):
            X, y, slopes, clean = simulate_table(rng, *design, kind)
            selected = metareg.fit(X, y, select=True).coefficients[1:] != 0
            reference = is_bic_optimum(X[clean], y[clean], np.flatnonzero(slopes).tolist())
            false_count = np.count_nonzero(selected & (slopes == 0))
            missed_count = np.count_nonzero(~selected & (slopes != 0))
            exact = not false_count + missed_count
            rows.append(
                (str(design), kind, 100 * exact, 100 * reference, false_count, missed_count)
            )
    columns = ["n, correlation, slope", "kind", "exact %", "BIC %", "false", "missed"]
    return pd.DataFrame(rows, columns=columns).groupby(columns[:2], sort=False).mean()


def measure_inference(rng, replications):
    """Slopes are 0, weak (1 to 3 standard errors) or strong (10)."""
    tables = []
    for method, n, correlation in itertools.product(["auto", "bic"], [60, 300], [0.0, 0.7]):
        for replication in range(replications):
            kind = "active" if replication % 2 and method == "auto" else "clean"
            X, y, slopes, clean = simulate_table(rng, n, correlation, 10 / n**0.5, kind)
            weak = rng.permutation(np.flatnonzero(slopes == 0))[:3]
            effects = np.where(slopes == 0, "null", "strong").astype(object)
            slopes[weak], effects[weak] = np.arange(1, 4) / n**0.5, "weak"
            y += X[:, weak] @ slopes[weak]
            table = metareg.fit(X, y, method, select=True).table[1:]
            design = np.column_stack([np.ones(n), X])[clean]
            errors = np.sqrt(np.linalg.inv(design.T @ design).diagonal()[1:])
            measures = {
                "covered %": 100 * ((table.lower <= slopes) & (slopes <= table.upper)),
                "p < 0.05 %": 100 * (table.p_value < 0.05),
                "error / full OLS's": table.std_error / errors,
            }
            keys = {"method": method, "n": n, "effect": effects, "selected": table.coefficient != 0}
            tables.append(pd.DataFrame(keys | measures))
    groups = pd.concat(tables).groupby(list(keys))
    return groups.mean().assign(count=groups.size())


def measure_tables(rng, replications):
    """Add noise columns and errors. Held-out errors are relative to the unmodified table's fit."""
    rows = []
    for name, table in load_tables():
        X, y = as_arrays(table)
        if len(y) < 4 * (X.shape[1] + NOISE_COLUMN_COUNT):
            continue
        for _ in range(replications):
            noisy = np.column_stack([X, rng.normal(size=(len(y), NOISE_COLUMN_COUNT))])
            order = rng.permutation(len(y))
            train, test = np.split(order, [min(300, 2 * len(y) // 3)])
            cells = np.column_stack([noisy[train], y[train]])
            columns = [j for j, column in enumerate(X.T) if len(np.unique(column)) > 10]
            count = round(ERROR_FRACTION * len(train))
            cells[np.arange(count), rng.choice([*columns, -1], count)] *= 10
            full, reduced = (
                metareg.fit(cells[:, :-1], cells[:, -1], select=s) for s in (False, True)
            )
            bounds = reduced.predict(noisy[test], "prediction")
            baseline = metareg.fit(X[train], y[train]).predict(X[test])
            predictions = np.array([baseline, full.predict(noisy[test]), bounds.prediction])
            errors = np.abs(predictions - y[test]).mean(axis=1)
            covered = (bounds.lower <= y[test]) & (y[test] <= bounds.upper)
            kept_count = np.count_nonzero(reduced.coefficients[-NOISE_COLUMN_COUNT:])
            rows.append((name, *errors[1:] / errors[0], kept_count, 100 * covered.mean()))
    labels = ["table", "error of all", "error of selected", "noise columns kept", "covered %"]
    means = pd.DataFrame(rows, columns=labels).groupby("table").mean()
    return pd.concat([means, means.agg(["mean", "median"])]).rename_axis("table")


MEASURES = {"recovery": measure_recovery, "inference": measure_inference, "tables": measure_tables}

if __name__ == "__main__":
    name, replications, seed = [*sys.argv[1:], *["recovery", 100, 0][len(sys.argv) - 1 :]]
    result = MEASURES[name](np.random.default_rng(int(seed)), int(replications))
    print_table(name.capitalize(), result.round(2).reset_index().to_dict("records"))
