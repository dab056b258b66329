"""Ridge regression on standardised predictors."""

from dataclasses import dataclass

from metareg.problems import LTS
from metareg.regression.models.base import RegressionModel
from metareg.regression.models.least_squares import build_unpenalised_model
from metareg.regression.task import FitTask
from metareg.support.arrays import Mask


@dataclass
class RidgeModel(RegressionModel):
    """Least squares plus `problem.ridge` Σ slopes². If `automatic`, the data selects that value."""

    task: FitTask
    problem: LTS
    automatic: bool = False

    @property
    def penalties(self) -> dict[str, float]:
        """The ridge penalty."""
        return {"ridge": self.problem.ridge}

    def drop_penalty(self) -> RegressionModel:
        """Build least squares on the same predictors."""
        return build_unpenalised_model(self.task)

    def tune_penalty(self, inliers: Mask) -> RegressionModel:
        """Select an automatic penalty by the marginal likelihood of the `inliers`."""
        if not self.automatic:
            return self
        task, ridge = self.task, self.problem.select_ridge(inliers)
        return RidgeModel(task, LTS(task.X, task.y, self.problem.h, ridge, **task.problem_options))
