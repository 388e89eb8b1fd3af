"""The floor: logistic regression on a bag's standardised mean features."""

import torch
from torch import Tensor

from bagbench.bags.batch import BagSource, Batch, in_order
from bagbench.models.interface import Output, SelfFitting


class Logistic(SelfFitting):
    centre: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, width: int, c: float) -> None:
        super().__init__()
        self.c = c
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("weight", torch.zeros(width))
        self.register_buffer("bias", torch.zeros(()))

    def fit(self, train: BagSource, val: BagSource) -> None:
        # Imported here, since predicting does without scikit-learn's second of start-up.
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        means = torch.cat([_bag_means(batch, batch.features) for batch in in_order(train)])
        scaler = StandardScaler()
        standardised = scaler.fit_transform(means.cpu().double().numpy())
        fitted = LogisticRegression(C=self.c, max_iter=10_000).fit(standardised, train.labels)
        self.centre.copy_(torch.from_numpy(scaler.mean_))
        self.weight.copy_(torch.from_numpy(fitted.coef_[0] / scaler.scale_))
        self.bias.fill_(fitted.intercept_[0])

    def forward(self, batch: Batch) -> Output:
        scores = (batch.features - self.centre) @ self.weight + self.bias  # (T,)
        return Output(_bag_means(batch, scores), scores)


def _bag_means(batch: Batch, values: Tensor) -> Tensor:
    return torch.stack([bag.mean(dim=0) for bag in batch.split(values)])
