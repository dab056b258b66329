"""The hypervolume, IGD+ and gap against a joint front, checked against plain NumPy."""

import numpy as np
import pytest
from front_studies import compute_hypervolume, compute_igd_plus, filter_dominated

from metareg.study.indicators import JointFront, find_front
from metareg.study.output.plots.fronts import compute_attainment_surfaces


@pytest.mark.parametrize("objective_count", [2, 3, 4])
def test_indicators_match_brute_force_in_any_units(objective_count):
    rng = np.random.default_rng(objective_count)
    sets = [rng.dirichlet([1] * objective_count, 8) + rng.random((8, 1)) / 4 for _ in range(4)]
    expected = filter_dominated(np.vstack(sets))
    factor, offset = 10.0 ** rng.integers(-9, 9, objective_count), -3
    joint_front = JointFront("abcd"[:objective_count], [(s + offset) * factor for s in sets])
    np.testing.assert_allclose(joint_front.values, (expected + offset) * factor)
    for points in sets:
        scaled, hypervolume = (points + offset) * factor, compute_hypervolume(points, expected)
        assert joint_front.compute_hypervolume(scaled) == pytest.approx(hypervolume)
        assert joint_front.compute_igd_plus(scaled) == pytest.approx(
            compute_igd_plus(points, expected)
        )
        assert joint_front.compute_gap(scaled) == pytest.approx(
            1 - hypervolume / compute_hypervolume(expected, expected)
        )


def test_sets_beyond_the_reference_point_are_ordered_by_distance():
    joint_front = JointFront("ab", [[[0, 1], [1, 0]]])
    gaps = [joint_front.compute_gap(np.array([[x, x]])) for x in (1.09, 1.1, 1.2, 50, 1e200)]
    assert gaps == sorted(set(gaps))
    assert gaps[1:3] == pytest.approx([1, 1 + 0.1 * 2**0.5])
    assert joint_front.compute_gap(np.empty((0, 2))) == np.inf


def test_zero_range_is_scaled_by_the_value_or_by_one():
    joint_front = JointFront("abc", [[[200, -4, 0], [300, -4, 0]]])
    assert joint_front.scale.tolist() == [200, 4, 1]
    assert joint_front.compute_gap(np.array([[200, -4, 0]])) == 0
    assert joint_front.compute_gap(np.array([[222, -4, 0]])) == pytest.approx(0.1)


def test_rounding_error_does_not_set_the_nadir():
    points = np.array([[1 - 1e-14, 1000], [1, 5], [2, 4], [2, 4 + 1e-13]])
    np.testing.assert_allclose(find_front(points), [[1, 5], [2, 4]])


@pytest.mark.parametrize("run_count", [1, 2, 3, 6, 7, 49])
def test_attainment_surfaces_match_counting(run_count):
    rng = np.random.default_rng(run_count)
    fronts, targets = list(rng.integers(0, 30, (run_count, 4, 2)) / 30), rng.random((300, 1, 2))
    counts = sum((front <= targets).all(axis=2).any(axis=1) for front in fronts)
    surfaces = compute_attainment_surfaces(fronts)
    for surface, level in zip(surfaces, [1, run_count / 2, run_count], strict=True):
        np.testing.assert_equal((surface <= targets).all(axis=2).any(axis=1), counts >= level)
