"""The stored result of one run of a study, of optimizers or of methods."""

import math
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metareg.optimizers.logbook import LogColumns
from metareg.optimizers.run import TRACE_DTYPE
from metareg.support.arrays import Floats, Ints, Mask

FAILED = "failed"
#: Prefixes of the `error` of a run whose worker crashed or timed out. Stored studies contain them.
CRASH_ERROR, TIMEOUT_ERROR = "The worker process died.", "The optimizer hung"


class Key(NamedTuple):
    """The identifier of a run. In a study of methods: the data set, method and replication."""

    problem: str
    optimizer: str
    seed: int


class KeyTerms(NamedTuple):
    """The nouns for the parts of a `Key` in messages."""

    problem: str = "problem"
    optimizer: str = "optimizer"
    seed: str = "seed"


OPTIMIZER_TERMS, METHOD_TERMS = KeyTerms(), KeyTerms("dataset", "method", "replication")


class Probe(NamedTuple):
    """A short run on a budget of `evals`, which is replayed in place of a long or timed run."""

    evals: int
    n_evals: int
    trace: NDArray[Any]


class RunFront(NamedTuple):
    """A run's non-dominated points and their masks, which are None in a truncated run."""

    values: Floats
    masks: Mask | None


@dataclass(frozen=True, eq=False, slots=True)
class BaseRecord:
    """What the workers and the store need of any run. `error` is empty unless it failed."""

    problem: str
    optimizer: str
    seed: int
    _: KW_ONLY
    seconds: float = math.nan
    error: str = ""

    @property
    def key(self) -> Key:
        """The run's problem, optimizer and seed."""
        return Key(self.problem, self.optimizer, self.seed)

    @property
    def cell(self) -> tuple[str, str]:
        """The run's problem and optimizer."""
        return self.problem, self.optimizer

    @property
    def failed(self) -> bool:
        """Whether the run ended with an error."""
        return bool(self.error)


@dataclass(frozen=True, eq=False, slots=True)
class Record(BaseRecord):
    """A finished or failed run of an optimizer.

    `bits` are the indices at which its best mask is True. `structured` is whether it used more
    than objective values. `refused` marks an error raised before the first evaluation, by which
    an optimizer rejects an unsupported problem. `good_set_aside` is the fraction of inliers that
    the mask excludes, and `swamping` the fraction that it classifies as outliers. They differ only
    where h is fixed. `logged` has the values of `Run.log`, and `lower_bound` is the run's bound on
    the optimum.

    With several objectives, it has a `front` in place of `bits`, and `trace` has the `objectives`
    of each point that entered the archive. A study adds `hypervolume` and `igd_plus`, and the
    hypervolume's gap as the `objective` of the run and of its trace. These are never stored.
    """

    objective: float = math.nan
    n_evals: int = 0
    stop_reason: str = FAILED
    masking: float = math.nan
    swamping: float = math.nan
    coefficient_error: float = math.nan
    bits: Ints = field(default_factory=lambda: np.arange(0))
    trace: NDArray[Any] = field(default_factory=lambda: np.empty(0, TRACE_DTYPE))
    structured: bool = False
    refused: bool = False
    good_set_aside: float = math.nan
    probe: Probe | None = None
    logged: LogColumns = field(default_factory=dict)
    lower_bound: float = -math.inf
    front: RunFront | None = None
    hypervolume: float = math.nan
    igd_plus: float = math.nan

    @property
    def failed(self) -> bool:
        """Whether the run ended with an error."""
        return self.stop_reason == FAILED


def get_trace_points(trace: NDArray[Any]) -> Floats:
    """Return the values that a trace stores, with a column for each objective."""
    has_several = "objectives" in (trace.dtype.names or ())
    return trace["objectives"] if has_several else trace["objective"][:, None]


@dataclass(frozen=True, eq=False, slots=True)
class MethodRecord(BaseRecord):
    """One replication of a method on a data set.

    `measures` has a value for each split into training and held-out rows, and the run's value is
    their mean. `deviations` are the coefficients less the true ones, where both are known.
    `seconds` is the mean time of a fit.
    """

    measures: dict[str, list[float]] = field(default_factory=dict)
    deviations: Floats | None = None
