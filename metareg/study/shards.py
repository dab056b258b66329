"""Splitting a study's runs into shards, and reporting missing runs."""

import math
from collections.abc import Container, Iterable
from itertools import product
from typing import Any

from metareg.study.records import Key, KeyTerms
from metareg.support.checks import check_integer

#: A study's sorted `problems`, `optimizers` and `seeds`, and its number of `shards`.
Split = dict[str, Any]


def check_shard(shard: Any, run_count: int) -> tuple[int, int]:
    """Validate the `shard` argument against `run_count`, and return it as two integers."""
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise ValueError(f"shard must be a pair such as (2, 8), the second of 8, not {shard!r}.")
    shard_count = check_integer("The number of shards", shard[1], 1)
    if shard_count > run_count:
        raise ValueError(
            f"shard {shard[0]} of {shard_count:,}: the study has only {run_count:,} runs."
        )
    return check_integer("A shard's number", shard[0], 1, shard_count), shard_count


def build_split(keys: list[Key], shard_count: int) -> Split:
    """Describe a split. Names are sorted, so that their order in the call does not matter."""
    problems, optimizers, seeds = (sorted(set(part)) for part in zip(*keys, strict=True))
    return {"shards": shard_count, "problems": problems, "optimizers": optimizers, "seeds": seeds}


def assign_shards(split: Split) -> dict[Key, int]:
    """Map each run to its shard number, counted from 1.

    Assignment is round-robin, so the shards' run counts differ by at most one, in total and for
    each optimizer.
    """
    shard_count = split["shards"]
    # The offset grows by one each period. Otherwise a shard could get a single problem only.
    period = math.lcm(shard_count, len(split["problems"]) * len(split["seeds"]))
    runs = product(split["optimizers"], split["problems"], split["seeds"])
    return {
        Key(p, o, seed): (k + k // period) % shard_count + 1 for k, (o, p, seed) in enumerate(runs)
    }


def describe_missing_runs(splits: Iterable[Split], stored: Container[Key], terms: KeyTerms) -> str:
    """Describe the runs of `splits` that are not in `stored`, or return "" if there are none."""
    sentences = []
    for split in splits:
        shard_by_key = assign_shards(split)
        if not (missing_keys := [key for key in shard_by_key if key not in stored]):
            continue
        incomplete_shards = {shard_by_key[key] for key in missing_keys}
        first, ranges = missing_keys[0], _format_ranges(sorted(incomplete_shards))
        sentences.append(
            f"Missing: {len(missing_keys):,} of {len(shard_by_key):,} runs, from shard"
            f"{'s' * (len(incomplete_shards) > 1)} {ranges} of {split['shards']}. "
            f"The first is {first.optimizer!r} on {first.problem!r} with {terms.seed} {first.seed}."
        )
    return " ".join(sentences)


def _format_ranges(numbers: list[int]) -> str:
    """Format ascending integers in a job scheduler's range syntax: 2,5-7."""
    present = set(numbers)
    starts = [k for k in numbers if k - 1 not in present]
    ends = [k for k in numbers if k + 1 not in present]
    return ",".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(starts, ends, strict=True))
