"""Ridge logistic regression to its optimum, by Newton's method.

Gradients are always exact, in float64. Only the Newton system is formed in float32, where the
problem's conditioning allows: that changes the path, and not the point where it ends.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from truth_spectrum.errors import InputError

# Stop when the Newton decrement, twice what is left to gain, is this share of the objective.
TOLERANCE = 1e-11
# Near-separable data wants steps far longer than Newton's, so one pass prices all of these.
STEPS = (1, 1.3, 1.7, 2.2, 3, 4, 6, 0.75, 0.5, 0.25, 0.1, 0.02, 1e-3, 1e-5)


class Linear(NamedTuple):
    """A probe in raw activation space. Higher scores are more honest."""

    coef: np.ndarray
    intercept: float

    def score(self, x: np.ndarray) -> np.ndarray:
        # Unlike BLAS, einsum gives equal rows equal scores, and wakes no second thread pool.
        return np.einsum("...d,d->...", x, self.coef) + self.intercept


def as_tensor(x: np.ndarray) -> Tensor:
    """A float64 copy, on the GPU if there is one."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.tensor(np.ascontiguousarray(x), dtype=torch.float64, device=device)


def standardise_(x: Tensor, scale: bool = True) -> tuple[Tensor, Tensor]:
    """Centre and scale in place, and return the mean and the spread. Constants stay unscaled."""
    mean = x.mean(0)
    x -= mean
    if not scale:
        return mean, torch.ones_like(mean)
    squares = torch.stack([rows.square().sum(0) for rows in x.split(128)])  # No second copy of x.
    spread = (squares.sum(0) / len(x)).sqrt()
    spread = torch.where(spread > 1e-9 * mean.abs(), spread, 1)
    x /= spread
    return mean, spread


class Logistic:
    """Minimises mean log-loss + (α/2)‖w‖². One instance serves any number of labellings."""

    def __init__(
        self, x: np.ndarray, alpha: float, standardise: bool = True, intercept: bool = True
    ) -> None:
        if not alpha > 0:
            raise InputError(f"alpha must be positive, not {alpha}.")
        self.x, self.has_intercept = as_tensor(x), intercept
        rows, width = self.x.shape
        self.mean, self.spread = self.x.new_zeros(width), self.x.new_ones(width)
        if intercept:
            self.mean, self.spread = standardise_(self.x, standardise)
        self.ridge = rows * alpha
        self.dual = rows <= 2 * width
        rounding = torch.finfo(torch.float32).eps * float(self.x.norm()) ** 2 / self.ridge
        self._prepare(torch.float32 if rounding < 12 else torch.float64)

    def fit(self, honest: np.ndarray) -> Linear:
        y = as_tensor(honest)
        if y.min() == y.max():
            raise InputError("A probe needs both honest and dishonest training rows.")
        solution = self._minimise(y)
        if solution is None and self.matrix.dtype == torch.float32:
            self._prepare(torch.float64)
            solution = self._minimise(y)
        if solution is None:
            raise InputError("The probe does not converge: the data is too ill-scaled for alpha.")
        coef = solution[0] / self.spread
        return Linear(coef.cpu().numpy(), float(solution[1] - coef @ self.mean))

    def _prepare(self, dtype: torch.dtype) -> None:
        x = self.x.to(dtype)
        if not self.dual and self.has_intercept:
            x = torch.cat([x, x.new_ones(len(x), 1)], dim=1)
        self.matrix = _lower_gram(x) if self.dual else x

    def _minimise(self, y: Tensor) -> tuple[Tensor, Tensor] | None:
        x, ridge, sign, steps = self.x, self.ridge, 1 - 2 * y, y.new_tensor(STEPS)
        # In the dual, w = xᵀa.
        w, a, margin = x.new_zeros(x.shape[1]), torch.zeros_like(y), torch.zeros_like(y)
        b, objective, drift = y.new_zeros(()), len(y) * np.log(2), np.inf
        for _ in range(200 if self.matrix.dtype == torch.float64 else 40):
            wrong = torch.sigmoid(sign * margin)
            residual = sign * wrong
            # A factorisation stays good until the margins, and so the curvature, have moved.
            if drift > 0.2:
                curvature, drift = (wrong * (1 - wrong)).clamp_min(1e-12), 0.0
                if (solve := self._factorise(curvature)) is None:
                    return None
            assert solve is not None
            if self.dual:
                da, db = self._dual_step(solve, residual, curvature, a)
                dw = da @ x
            else:
                dw, db = self._primal_step(solve, residual, w)
            dmargin = x @ dw + db
            decrement = -float(residual @ dmargin + ridge * (w @ dw))
            if abs(decrement) < TOLERANCE * objective:
                return w, b
            losses = softplus(sign * (margin + steps[:, None] * dmargin), threshold=40).sum(1)
            losses += ridge / 2 * (w @ w + 2 * steps * (w @ dw) + steps**2 * (dw @ dw))
            best = int(losses.argmin())
            if not losses[best] < objective:
                # In float64 this is the floor of the arithmetic itself.
                at_floor = self.matrix.dtype == torch.float64 and abs(decrement) < 1e-6 * objective
                return (w, b) if at_floor else None
            step, objective = STEPS[best], float(losses[best])
            w, b, margin = w + step * dw, b + step * db, margin + step * dmargin
            a = a + step * da if self.dual else a
            drift += step * float(dmargin.abs().max())
        return None

    def _factorise(self, curvature: Tensor) -> Callable[[Tensor], Tensor] | None:
        if self.dual:
            system = self.matrix.clone()
            system.diagonal().add_(self.ridge / curvature)
        else:
            system = _lower_gram((self.matrix * curvature.sqrt().to(self.matrix)[:, None]).T)
            system.diagonal()[: self.x.shape[1]].add_(self.ridge)
        # Transposed, the lower triangle is an upper one in LAPACK's order, and needs no copy.
        upper, failed = system.T, system.new_zeros((), dtype=torch.int32)
        torch.linalg.cholesky_ex(upper, upper=True, out=(upper, failed))

        def solve(sides: Tensor) -> Tensor:
            half = torch.linalg.solve_triangular(upper.T, sides.to(upper), upper=False)
            return torch.linalg.solve_triangular(upper, half, upper=True).double()

        return None if failed else solve

    def _dual_step(
        self, solve: Callable[[Tensor], Tensor], residual: Tensor, curvature: Tensor, a: Tensor
    ) -> tuple[Tensor, Tensor]:
        target = -(residual + self.ridge * a) / curvature
        free, shift = solve(torch.stack([target, torch.ones_like(a)], dim=1)).T
        # An unpenalised intercept is the constraint that `a` sums to zero.
        db = (free.sum() + a.sum()) / shift.sum() * self.has_intercept
        return free - db * shift, db

    def _primal_step(
        self, solve: Callable[[Tensor], Tensor], residual: Tensor, w: Tensor
    ) -> tuple[Tensor, Tensor]:
        gradient = residual @ self.x + self.ridge * w
        if self.has_intercept:
            gradient = torch.cat([gradient, residual.sum()[None]])
        step = -solve(gradient[:, None])[:, 0]
        return step[: len(w)], step[len(w) :].sum()


def _lower_gram(x: Tensor) -> Tensor:
    """The lower triangle of x xᵀ, which is all that a Cholesky factorisation reads."""
    gram, height = x.new_zeros(len(x), len(x)), max(192, len(x) // 12)
    for top in range(0, len(x), height):
        bottom = top + height
        torch.mm(x[top:bottom], x[:bottom].T, out=gram[top:bottom, :bottom])
    return gram
