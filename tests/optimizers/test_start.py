import numpy as np
import pytest

from metareg import datasets, minimize, registry
from metareg.problems import LTS, OutlierDetection

HBK = LTS(*datasets.load("hbk"), h=65)
START = np.arange(75) < 10


@pytest.mark.parametrize(
    "name", [name for name in registry.names() if not registry.get(name).multi_objective]
)
def test_no_optimizer_ends_worse_than_its_start(name):
    for evals in (1, 200):
        result = minimize(HBK, name, evals, start=START)
        assert result.n_evals <= evals
        assert result.trace["evals"][0] == 1
        assert result.objective <= HBK.objective(START) * (1 + 1e-12)


def test_with_start_inserts_the_start_mask_once():
    def search(run):
        assert (run.start == START).all()
        assert (run.n_evals, run.best_objective) == (1, HBK.objective(START))
        masks = run.problem.sample(run.rng, 3)
        assert (run.with_start(masks) == [START, *masks[1:]]).all()
        assert run.with_start(masks) is masks

    assert (minimize(HBK, search, start=START.astype(int).tolist()).mask == START).all()


def test_option_named_start_is_set_by_using():
    def search(run, start=0):
        run.evaluate(np.roll(START, start))

    assert minimize(HBK, registry.get(search).using(start=5)).mask.argmax() == 5
    with pytest.raises(ValueError, match="start must be one mask"):
        minimize(HBK, search, start=5)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ([1, 2], "one mask of 75"),
        (~START, "sets 65 of 75 bits, not 10"),
        (2 * START, "boolean, 0 or 1"),
    ],
)
def test_invalid_start_is_rejected(start, message):
    with pytest.raises(ValueError, match=message):
        minimize(HBK, "sa", start=start)


@pytest.mark.parametrize("name", ["sa", "ils", "pymoo-ga", "brkga", "auto", "fast-lts"])
def test_search_improves_its_start(name):
    rng, is_outlier = np.random.default_rng(0), np.arange(200) < 30
    X = rng.normal(size=(200, 2))
    y = X.sum(axis=1) + rng.normal(size=200)
    y[is_outlier] += 30 * rng.choice([-1, 1], 30)
    problem, start_mask = LTS(X, y, h=170), np.roll(is_outlier, 5)
    evals = 6 if registry.get(name).structured else 600  # Too few for a random start to do as well
    assert minimize(problem, name, evals, start=start_mask).objective < 0.95 * problem.objective(
        start_mask
    )


def test_auto_improves_a_start_for_a_criterion():
    problem, start_mask = OutlierDetection(*datasets.load("hbk"), "bic"), np.roll(START, 1)
    assert minimize(problem, start=start_mask).objective < problem.objective(start_mask)
