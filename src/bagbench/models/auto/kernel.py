"""A Gaussian kernel, through which a linear model can follow any smooth function."""

import torch
from torch import Tensor

from bagbench.models.auto.fitted import Fitted


class GaussianKernel(Fitted):
    """Nyström's features of a Gaussian kernel, whose width is a share of the usual distance."""

    landmarks: Tensor  # (L, P)
    sharpness: Tensor  # ()
    mixing: Tensor  # (L, L)

    def fit(self, landmarks: Tensor, sharpness: float) -> None:
        self.landmarks = landmarks
        distances = self._distances(self.landmarks)
        self.sharpness = sharpness / distances.mean().clamp(min=1e-12)
        values, axes = torch.linalg.eigh(self(self.landmarks).double().cpu())
        self.mixing = (axes * values.clamp(min=1e-3).rsqrt()).to(landmarks)

    def forward(self, rows: Tensor) -> Tensor:
        """(R, L) each row's similarity to each landmark. Times `mixing`, these are the features."""
        return self._distances(rows).mul_(-self.sharpness).clamp_(min=-60).exp_()

    def _distances(self, rows: Tensor) -> Tensor:
        squares = rows.square().sum(1, keepdim=True) + self.landmarks.square().sum(1)
        return squares.addmm_(rows, self.landmarks.T, alpha=-2).clamp_(min=0)
