"""The default fit's misclassification rate against lmrob's and ltsReg's, and its error rates."""

from common import evaluate_in_r, print_table  # isort: skip

import numpy as np

import metareg

PEERS = """
m <- lmrob(y ~ X); l <- tryCatch(ltsReg(X, y, mcd = FALSE)$lts.wt == 0, error = function(e) y * NaN)
c(abs(m$residuals) > 3 * m$scale, l)
"""
DESIGNS = ["normal", "bad leverage", "skewed", "dummies", "good leverage", "very far", "mixed"]


def generate_case(design, n, p, outlier_fraction, rng):
    X, outlier_count = rng.normal(size=(n, p)), round(outlier_fraction * n)
    if design == "skewed":
        X = np.exp(X)
    if design == "dummies":
        X[:, 1:] = rng.random((n, p - 1)) < 0.3
    if design == "good leverage":
        X[-n // 10 :] += 8
    y = 1 + X.sum(axis=1) + rng.normal(size=n)
    shifts = rng.choice([-1, 1], outlier_count) * rng.uniform(5, 15, outlier_count)
    if design == "very far":
        shifts = 10 ** rng.uniform(2, 8, outlier_count)
    if design == "mixed":
        shifts[1::3], shifts[2::3] = 1000, 0
        X[2:outlier_count:3] += 6
    if design == "bad leverage":
        X[:outlier_count] += 6
    else:
        y[:outlier_count] += shifts
    return X, y, np.arange(n) < outlier_count


def report_misclassification():
    rows = []
    for number, design in enumerate(DESIGNS):
        rng = np.random.default_rng([77, number])
        cases = [
            generate_case(design, n, p, outlier_fraction, rng)
            for n, p in [(40, 3), (100, 5), (400, 5)]
            for outlier_fraction in (0, 0.05, 0.15, 0.25)
            for _ in range(40)
        ]
        peer_results = evaluate_in_r(PEERS, [(X, y) for X, y, _ in cases])
        errors = []
        for (X, y, truth), peer_result in zip(cases, peer_results, strict=True):
            labels = np.vstack(
                [metareg.fit(X, y).outlier_mask, np.resize(peer_result, (2, len(y)))]
            )
            errors.append(100 * np.abs(labels - truth).mean(axis=1))
        means = np.nanmean(errors, axis=0)
        rows.append(
            {"design": design}
            | dict(zip(["metareg", "lmrob, 3 scales", "ltsReg"], means, strict=True))
        )
    print_table("Misclassified rows, %", rows)


def report_error_rates():
    rows = []
    for n, p, repeats in [
        (20, 3, 4000),
        (30, 5, 4000),
        (100, 5, 4000),
        (1000, 10, 1000),
        (10_000, 10, 1000),
    ]:
        rng, false_alarms, covered = np.random.default_rng([78, n]), [], {0: [], 0.1: []}
        for _ in range(repeats):
            for outlier_fraction, coverages in covered.items():
                X, y, _ = generate_case("very far", n, p, outlier_fraction, rng)
                fit = metareg.fit(X, y)
                interval = fit.conf_int()
                coverages.append(np.mean((interval.lower < 1) & (interval.upper > 1)))
                false_alarms += [fit.outlier_mask.any()] * (outlier_fraction == 0)
        rows.append(
            {
                "size": f"{n:,} × {p}",
                "clean sets with an outlier": 100 * np.mean(false_alarms),
                "coverage, clean": 100 * np.mean(covered[0]),
                "coverage, 10% far outliers": 100 * np.mean(covered[0.1]),
            }
        )
    print_table("False alarms, and the coverage of 95% intervals, %", rows)


if __name__ == "__main__":
    report_misclassification()
    report_error_rates()
