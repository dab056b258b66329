"""The output of a method. Inference, summaries and plots need nothing else."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from metareg.optimizers import Result
from metareg.regression.classification.result import Classification
from metareg.regression.inference.post_selection import TermSelection
from metareg.regression.inference.weighted_fit import WeightedFit
from metareg.regression.models.path import PenaltyPath
from metareg.support.arrays import Ints


@dataclass(frozen=True)
class Estimate:
    """A method's weighted fit and classification of the rows.

    Attributes
    ----------
    settings
        The method's settings, apart from `solution.penalties`.
    raw, path
        The search's result and the penalties tried, where the method has them.
    unselected
        The indices of the user's predictors that the method deselected.
    selection
        What the standard errors need to allow for that selection.
    is_problem
        Whether `method` names a problem, and not a registered method.
    has_own_coefficients
        False if that problem only selected the rows, and inherited its `coefficients`.
    """

    method: str
    solution: WeightedFit
    classification: Classification
    settings: dict[str, Any] = field(default_factory=dict)
    raw: Result | None = None
    path: PenaltyPath | None = None
    unselected: Ints = field(default_factory=lambda: np.arange(0))
    selection: TermSelection | None = None
    is_problem: bool = False
    has_own_coefficients: bool = True
