"""Finds out whether NaNs come from a model's own code, or from too large a learning rate."""

from dataclasses import replace

import torch

from bagbench.bags.batch import BagSource
from bagbench.bags.store import labels_of
from bagbench.config.registry import ModelSpec, is_own
from bagbench.io.errors import InputError
from bagbench.models.build import build
from bagbench.models.interface import run
from bagbench.tasks import Task


def check_untrained(spec: ModelSpec, train: BagSource, val: BagSource, task: Task) -> None:
    """Raise an error if a new copy of the model, never updated, gives anything but numbers."""
    model = build(spec, train.width, task=task).to(train.device)
    targets = torch.tensor(task.targets(labels_of(train)), dtype=torch.float32, device=train.device)

    def require(values: torch.Tensor | None, what: str) -> None:
        if values is not None and not values.isfinite().all():
            raise not_finite(spec, f"{what} before any training, so no learning rate is to blame")

    for index in range(len(train.sizes)):
        output = run(model.train(), replace(train.batch([index]), labels=targets[[index]]))
        require(output.logits, "logits")
        require(output.aux_loss, "values in `aux_loss`")
        model.zero_grad()
        (output.logits.sum() + (0 if output.aux_loss is None else output.aux_loss.sum())).backward()
        for name, weights in model.named_parameters():
            require(weights.grad, f"gradients for `{name}`")
    with torch.no_grad():
        for index in range(len(val.sizes)):
            require(run(model.eval(), val.batch([index])).logits, "logits in evaluation mode")


def not_finite(spec: ModelSpec, what: str) -> InputError:
    fix = "Check that the features are of an ordinary size."
    if is_own(spec.name):
        fix = "Look in its code for a log, a root or a division that can leave its range."
    return InputError(f"{spec.name} gives NaN or infinite {what}. {fix}")
