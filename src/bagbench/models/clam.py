"""CLAM (Lu et al., 2021): gated attention, and a loss on the most and least attended patches."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bagbench.bags.batch import Batch
from bagbench.models.gated import as_aux_loss, gate, softmax_by_bag, trunk, weighted_sum
from bagbench.models.interface import Output
from bagbench.tasks import Task


class CLAM(nn.Module):
    temperature: Tensor

    def __init__(
        self,
        width: int,
        embedding: int,
        hidden: int,
        dropout: float,
        temperature: float,
        k: int,
        instance_weight: float,
        task: Task,
    ) -> None:
        super().__init__()
        self.k, self.instance_weight, self.dropout, self.task = k, instance_weight, dropout, task
        self.trunk = trunk(width, embedding, dropout)
        self.branches = nn.Linear(embedding, 2 * hidden)
        self.attend = nn.Linear(hidden, 1, bias=False)  # the softmax would cancel a bias
        self.classifier = nn.Linear(embedding, task.outputs)
        heads = len(task.names) if task.has_classes else 1
        self.instance_heads = nn.ModuleList(nn.Linear(embedding, 2) for _ in range(heads))
        # Kept with the weights, because CLAM-T's grid cells differ in it.
        self.register_buffer("temperature", torch.tensor(temperature))

    def forward(self, batch: Batch) -> Output:
        embeddings = self.trunk(batch.features)  # (T, D)
        gated = gate(self.branches(embeddings), self.dropout if self.training else 0.0)
        relevance = self.attend(gated).squeeze(1)  # (T,)
        attention = softmax_by_bag(batch, relevance / self.temperature)  # eq. 1
        logits = self.classifier(weighted_sum(batch, attention, embeddings)).squeeze(1)
        if batch.labels is None:
            return Output(logits, attention)

        known = batch.labels if batch.labels_on_cpu is None else batch.labels_on_cpu
        heads = known.tolist() if self.task.has_classes else [0] * len(batch)
        bags = zip(batch.split(embeddings), batch.split(relevance), heads, strict=True)
        objective = torch.lerp(
            self.task.loss(logits, batch.labels),
            torch.stack([self._instance_loss(*bag) for bag in bags]).mean(),
            self.instance_weight,
        )
        return Output(logits, attention, as_aux_loss(objective, logits, batch.labels, self.task))

    def _instance_loss(self, embeddings: Tensor, relevance: Tensor, label: float) -> Tensor:
        """The head of the bag's class tells its most attended patches (1) from its least (0)."""
        k = min(self.k, len(relevance) // 2)
        if k == 0:
            return relevance.new_zeros(())
        order = relevance.detach().argsort(stable=True)  # one ranking, so no patch is in both ends
        picked = embeddings[torch.cat([order[:k], order[-k:]])]
        targets = torch.arange(2 * k, device=picked.device) // k
        return F.cross_entropy(self.instance_heads[int(label)](picked), targets)
