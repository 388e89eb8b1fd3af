"""torchmil's nearest model to each of ours, trained on padded batches as torchmil does it.

Its TransMIL uses Nyström attention at another width, so it is no peer of `transmil`.
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torchmil.models import ABMIL, SmABMIL
from torchmil.nn import MaxPool, MeanPool

MODELS = [
    f"{kind}_{level}" for kind in ("max", "mean", "abmil", "smap") for level in ("pred", "emb")
]


class Peer(nn.Module):
    def __init__(self, name, width):
        super().__init__()
        self.kind, level = name.split("_")
        self.before = nn.Linear(width, 1) if level == "pred" else nn.Identity()
        shape = (1 if level == "pred" else width,)
        if self.kind in ("max", "mean"):
            self.model = MaxPool() if self.kind == "max" else MeanPool()
        else:
            self.model = (
                ABMIL(shape) if self.kind == "abmil" else SmABMIL(shape, spectral_norm=True)
            )
        pooled_only = level == "emb" and self.kind in ("max", "mean")
        self.after = nn.Linear(width, 1) if pooled_only else nn.Identity()

    def forward(self, bags):
        padded = pad_sequence(list(bags), batch_first=True)
        mask = torch.arange(padded.shape[1]) < torch.tensor([[len(bag)] for bag in bags])
        graph = {"adj": chains(mask)} if self.kind == "smap" else {}
        return self.after(self.model(self.before(padded), mask=mask, **graph)).flatten()


def chains(mask):
    places = torch.arange(mask.shape[1])
    edges = ((places - places[:, None]).abs() == 1) & mask[:, None] & mask[..., None]
    return edges / edges.sum(2, keepdim=True).clamp(min=1)


class Trainer:
    def __init__(self, name, width, lr, penalty):
        self.model, self.penalty = Peer(name, width), penalty
        self.optimiser = torch.optim.SGD(self.model.parameters(), lr=lr, momentum=0.9)

    def step(self, bags, labels):
        self.optimiser.zero_grad()
        logits = self.model.train()(bags)
        size = sum(p.abs().sum() for p in self.model.parameters())
        (F.binary_cross_entropy_with_logits(logits, labels) + self.penalty / 2 * size).backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimiser.step()
        return logits.detach()

    def predict(self, bags):
        self.model.eval()
        return torch.cat(
            [self.model(bags[first : first + 64]) for first in range(0, len(bags), 64)]
        )
