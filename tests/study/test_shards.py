import shutil
from collections import Counter
from itertools import product

import pytest
from helpers import ROOT
from pandas.testing import assert_frame_equal
from small_studies import (
    build_sampler,
    build_variance_problem,
    logger,
    read_run_lines,
    run_wood_study,
)

from metareg import compare, datasets
from metareg.problems import LTS
from metareg.study import load, merge, shards
from metareg.study.records import Key


def run_study(out=None, **options):
    problems = {"wood": LTS(*datasets.load("wood")), "variance": build_variance_problem()}
    options = {"best_known": {"variance": 1e-9}, "out": out, "progress": False} | options
    return compare(problems, ["sa", logger], 40, 3, **options)


def assert_studies_equal(one, other):
    for name in ("runs", "logs"):
        assert_frame_equal(*(getattr(each, name).drop(columns="seconds") for each in (one, other)))
    assert (one.best, one.reference) == (other.best, other.reference)


@pytest.fixture
def shard_directories(tmp_path):
    for number in range(1, 6):
        run_study(tmp_path / str(number), shard=(number, 5))
    return sorted(tmp_path.iterdir())


def test_shards_merged_equal_the_serial_study(shard_directories, tmp_path):
    serial = run_study()
    assert sorted(len(read_run_lines(directory)) for directory in shard_directories) == [
        2,
        2,
        2,
        3,
        3,
    ]
    assert_studies_equal(load(shard_directories[::-1]), serial)
    assert_studies_equal(
        merge(
            [*shard_directories, shutil.copytree(shard_directories[0], tmp_path / "c")],
            tmp_path / "w",
        ),
        serial,
    )
    assert_studies_equal(load(tmp_path / "w"), serial)
    assert len(read_run_lines(tmp_path / "w")) == 12


def test_missing_runs_warn_and_can_be_merged_or_run_later(shard_directories, tmp_path):
    merged = tmp_path / "whole"
    with pytest.warns(UserWarning, match="Missing: 7 of 12 runs, from shards 2,4-5 of 5"):
        merge([shard_directories[0], shard_directories[2]], merged)
    with pytest.warns(UserWarning, match="Missing: 4 of 12 runs, from shards 4-5 of 5"):
        merge([shard_directories[1]], merged)
    before = read_run_lines(merged)
    assert_studies_equal(run_study(merged), run_study())
    assert read_run_lines(merged)[:8] == before
    assert len(load([merged]).runs) == 12


@pytest.mark.parametrize(("problems", "seeds", "count"), [(4, 2, 8), (3, 10, 4), (4, 1, 4)])
def test_shards_are_balanced(problems, seeds, count):
    keys = [Key(*each) for each in product("abcd"[:problems], "wxyz", range(seeds))]
    shard_by_key = shards.assign_shards(shards.build_split(keys, count))
    assert shard_by_key == shards.assign_shards(shards.build_split(keys[::-1], count))
    assert shard_by_key.keys() == set(keys)
    for optimizers in [*"wxyz", "wxyz"]:
        sizes = Counter(shard_by_key[key] for key in keys if key.optimizer in optimizers)
        assert max(sizes.values()) - min(sizes[k + 1] for k in range(count)) <= 1
    assert len({key.problem for key in keys if shard_by_key[key] == 1}) > 1


@pytest.mark.parametrize("shard", [(0, 2), (3, 2), (1, 0), (1, 13), "1/2", (1.5, 2), 2])
def test_invalid_shard_raises(shard):
    with pytest.raises((ValueError, TypeError), match="shard"):
        run_study(shard=shard)


@pytest.mark.parametrize(
    ("optimizer", "options", "message"),
    [
        ("sa", {"evals": 50}, "a budget with evals = 100, not 50"),
        ("sa", {"h": 15}, "problem 'wood' with h = 13, not 15"),
        (("sa", {"first_rate": 0.5}), {}, "optimizer 'mine' with first_rate"),
        (build_sampler(3), {}, "seed 0 has a different trace"),
    ],
)
def test_incompatible_studies_cannot_merge(tmp_path, optimizer, options, message):
    run_wood_study({"mine": "sa"}, tmp_path / "a")
    run_wood_study({"mine": optimizer}, tmp_path / "b", **options)
    before = read_run_lines(tmp_path / "a")
    for directories, out in (("ab", "new"), ("b", "a")):
        with pytest.raises(ValueError, match=f"Cannot merge .*: .*{message}"):
            merge([tmp_path / name for name in directories], tmp_path / out)
    assert (read_run_lines(tmp_path / "a"), (tmp_path / "new").exists()) == (before, False)


def test_merge_prefers_successes_and_the_lowest_best_known(tmp_path):
    run_wood_study({"mine": lambda run: 1 / 0}, tmp_path / "a", best_known={"wood": 1e-9})
    run_wood_study({"mine": "sa"}, tmp_path / "b", best_known={"wood": 1e-8})
    for order in ("ab", "ba"):
        merged = load(tmp_path / name for name in order)
        assert (merged.runs.stop_reason.tolist(), merged.best) == (["evals"] * 2, {"wood": 1e-9})


def test_merge_into_format_1_migrates_it(tmp_path):
    old = shutil.copytree(ROOT / "tests/reference/study-v1", tmp_path / "old")
    run_wood_study(["random"], tmp_path / "new")
    merge([tmp_path / "new"], old)
    assert (len(load(old).runs), load(old).manifest["version"]) == (6, 3)
