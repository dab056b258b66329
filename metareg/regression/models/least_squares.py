"""Least squares without a penalty."""

from dataclasses import dataclass
from typing import Self

from metareg.problems import LTS
from metareg.regression.models.base import RegressionModel
from metareg.regression.task import FitTask


@dataclass
class LeastSquaresModel(RegressionModel):
    """Weighted least squares."""

    task: FitTask
    problem: LTS

    @classmethod
    def from_task(cls, task: FitTask, h: int | None = None) -> Self:
        """Build the model with LTS on `h` rows, without the redundant predictors."""
        problem = cls.build_problem(task, h)
        if problem.basis.redundant:
            # The weighted basis can lose rank where the unweighted one does not.
            redundant = task.find_redundant_columns() or problem.basis.redundant
            return cls.from_task(task.drop_columns(redundant), h)
        return cls(task, problem)

    @staticmethod
    def build_problem(task: FitTask, h: int | None) -> LTS:
        """Build LTS on `h` rows of the task."""
        return LTS(task.X, task.y, h, **task.problem_options)

    @property
    def penalties(self) -> dict[str, float]:
        """No penalty."""
        return {}

    def drop_penalty(self) -> RegressionModel:
        """Return this model in the user's units."""
        return self if self.task.source is None else build_unpenalised_model(self.task)


def build_unpenalised_model(task: FitTask) -> LeastSquaresModel:
    """Build least squares on the task's predictors, in the user's units."""
    task = task.restore_units()
    return LeastSquaresModel(task, LeastSquaresModel.build_problem(task, None))
