"""`pso` is pymoo's `PSO`, with any given weights fixed."""

import numpy as np
import pytest
from pymoo.algorithms.soo.nonconvex.pso import PSO

from metareg import datasets, minimize, registry
from metareg.optimizers.blackbox.pso import build_swarm
from metareg.optimizers.bridges.pymoo import RandomKeys
from metareg.problems import LTS


@pytest.mark.parametrize("row_count", [75, 1200])
def test_pso_equals_stock_pymoo(row_count):
    problem = LTS(*datasets.contaminated(row_count, 3)[:2])
    registry.register_pymoo("stock-pso", PSO)
    actual, expected = (minimize(problem, name, evals=300) for name in ("pso", "stock-pso"))
    assert np.array_equal(actual.trace["evals"], expected.trace["evals"])
    assert np.array_equal(actual.mask, expected.mask)


def test_given_weights_are_fixed_while_the_others_adapt():
    swarm = build_swarm(10, {"w": 0.3, "c1": 1.0})
    swarm.setup(RandomKeys(12, 1, lambda keys: (keys**2).sum(axis=1)), seed=0)
    weights = []
    for _ in range(10):
        swarm.next()
        weights.append((swarm.w, swarm.c1, swarm.c2))
    w, c1, c2 = map(set, zip(*weights, strict=True))
    assert (w, c1) == ({0.3}, {1.0})
    assert len(c2) > 1
