"""Small studies that several test files run."""

import time

import numpy as np

from metareg import compare, datasets
from metareg.problems import LTS, OutlierDetection, SubsetProblem

OUTCOME_COLUMNS = ["problem", "optimizer", "seed", "objective", "n_evals", "stop_reason"]


def build_sampler(batch_size, calls=None):
    """Build a random search as a closure, which workers cannot import, as in a notebook."""

    def mine(run):
        if calls is not None:
            calls.append(run)
        while not run.done:
            masks = np.random.rand(batch_size, run.problem.n_var) < 0.3
            run.evaluate(run.problem.repair(masks, run.rng))

    return mine


def run_mixed_study(**options):
    class AbsoluteResiduals(SubsetProblem):
        def score(self, mask):
            return np.abs(self.y - self.design @ self.coefficients(mask))[~mask].sum()

    X, y = datasets.load("hbk")
    problems = {
        "lts": LTS(X, y),
        "bic": OutlierDetection(X, y, "bic"),
        "own": AbsoluteResiduals(X, y),
    }
    optimizers = ["auto", "sa", "deap-ga", "pymoo-ga", build_sampler(8)]
    return compare(problems, optimizers, 300, **{"seeds": 3, "progress": False} | options)


def build_variance_problem(power=1):
    """Build a NumPy problem, which needs no compilation."""

    class Variance(SubsetProblem):
        def score(self, mask):
            return self.y[~mask].var() ** power

    return Variance(*datasets.load("wood"))


def run_wood_study(optimizers, output_directory, evals=100, h=None, **options):
    problems = {"wood": LTS(*datasets.load("wood"), h)}
    return compare(
        problems,
        optimizers,
        evals,
        **{"seeds": 2, "out": output_directory, "progress": False} | options,
    )


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def read_run_lines(output_directory):
    path = output_directory / "runs.jsonl"
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []


def logger(run):
    run.log(best=run.best_objective, phase="start")
    while True:
        values = run.evaluate(run.problem.sample(run.rng, 10))
        run.log(best=values.min(), count=(values > 0).sum(), odd=float("nan"))
