"""The kinds of study, with what differs between them in storing, resuming and merging."""

from collections.abc import Callable
from typing import Any, NamedTuple

from metareg.study.plan import RunTask
from metareg.study.records import METHOD_TERMS, OPTIMIZER_TERMS, BaseRecord, KeyTerms
from metareg.study.storage import formats, method_runs, replay
from metareg.study.storage.manifest import Manifest


class StudyKind(NamedTuple):
    """A stored format, and the functions that handle its records."""

    format: str
    version: int
    terms: KeyTerms
    #: What two records of a run are compared by, in messages.
    result_noun: str
    encode_run: Callable[[Any], str]
    decode_run: Callable[[Any, Manifest], BaseRecord]
    #: Given a plan, a problem's name and its runs: how the problem has changed since, or "".
    describe_problem_change: Callable[[Any, str, list[Any]], str]
    select_replay_runs: Callable[[Any, list[Any]], list[Any]]
    build_replay_task: Callable[[Any, Any], RunTask]
    #: Whether a stored run is reproduced by its replay.
    is_reproduced: Callable[[Any, Any], bool]
    #: Given a plan, a stored run and two replays that differ from it: the cause.
    describe_mismatch: Callable[[Any, Any, Any, Any], str]
    #: Whether two stored successes of one run agree.
    are_consistent: Callable[[Any, Any, Manifest], bool]
    #: The sort key by which a merge keeps one of two records of a run.
    get_completeness: Callable[[Any], Any]


OPTIMIZER_STUDY = StudyKind(
    formats.FORMAT,
    formats.VERSION,
    OPTIMIZER_TERMS,
    "trace",
    formats.encode_run,
    formats.decode_run,
    replay.describe_objective_change,
    replay.select_replay_runs,
    replay.build_replay_task,
    replay.is_reproduced,
    replay.describe_mismatch,
    replay.are_consistent,
    replay.get_completeness,
)
METHOD_STUDY = StudyKind(
    "metareg-method-study",
    1,
    METHOD_TERMS,
    "result",
    method_runs.encode_run,
    method_runs.decode_run,
    describe_problem_change=lambda *_: "",  # The manifest has the hash of a data set.
    select_replay_runs=method_runs.select_replay_runs,
    build_replay_task=lambda _, record: RunTask(record.key),
    is_reproduced=method_runs.have_same_measures,
    describe_mismatch=method_runs.describe_mismatch,
    are_consistent=lambda one, other, _: method_runs.have_same_measures(one, other),
    get_completeness=lambda record: not record.failed,
)
KINDS = {kind.format: kind for kind in (OPTIMIZER_STUDY, METHOD_STUDY)}


def get_kind(manifest: Manifest) -> StudyKind:
    """Return a manifest's kind of study. One that names no format compares optimizers."""
    return KINDS[manifest.get("format", OPTIMIZER_STUDY.format)]
