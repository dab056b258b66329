"""A problem that metareg finds through this package's entry point."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from metareg import InvalidDataError
from metareg.problems import SubsetProblem


class TrimmedLogistic(SubsetProblem):
    """Trimmed logistic likelihood, for a response of 0 and 1.

    Trimming often makes the classes separable, so a ridge penalty keeps the coefficients finite.
    """

    is_linear_model = False  # So `fit` refuses it, and a study computes no residuals.

    def __init__(
        self, X: ArrayLike, y: ArrayLike, h: int | None = None, ridge: float = 0.01
    ) -> None:
        super().__init__(X, y, h=np.size(y) * 9 // 10 if h is None else h)
        for row in np.flatnonzero(~np.isin(self.y, [0, 1])):
            raise InvalidDataError(f"y must be 0 or 1, but y[{row}] is {self.y[row]}.")
        if not ridge > 0:
            raise ValueError(f"ridge must be positive, not {ridge!r}.")
        self.ridge = ridge

    def score(self, mask: NDArray[np.bool_]) -> float:
        """Minimise the kept rows' penalised negative log-likelihood, by Newton's method."""
        X, y = self.design[~mask], self.y[~mask]

        def compute_loss(beta: NDArray[np.float64]) -> float:
            return np.logaddexp(0, (1 - 2 * y) * (X @ beta)).sum() + self.ridge * beta @ beta / 2

        beta = np.zeros(self.q)
        for _ in range(100):
            probability = expit(X @ beta)
            gradient = X.T @ (probability - y) + self.ridge * beta
            hessian = X.T * (probability * (1 - probability)) @ X + self.ridge * np.eye(self.q)
            step = np.linalg.solve(hessian, gradient)
            if gradient @ step < 1e-12:
                break
            while compute_loss(beta - step) > compute_loss(beta):
                step /= 2
            beta -= step
        return compute_loss(beta)
