"""Whether a device gives the CPU's answers, for gradients, a short fit and predictions."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch.nn.modules import module
from torch.utils._python_dispatch import TorchDispatchMode

from bagbench.bags.batch import LoadedBags
from bagbench.config import slides
from bagbench.config.registry import MODELS, ModelSpec, entry
from bagbench.config.synthetic import Sgd
from bagbench.models.build import build
from bagbench.models.interface import run
from bagbench.scoring.inference import infer_bags
from bagbench.tasks import TWO_CLASSES
from bagbench.training import adam, sgd
from bagbench.training.seeding import seeded

CPU = torch.device("cpu")
CELLS = [{"lr": 0.1, "penalty": 0.01}, {"lr": 0.01, "penalty": 0.0}]
SYNTHETIC_MODELS = [name for name, model in MODELS.items() if model.stacks]
SLIDE_MODELS = [name for name, model in MODELS.items() if not (model.stacks or model.fits_itself)]


class _FixedDraws(TorchDispatchMode):
    depth = 0  # of the modules that are running

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__
        if self.depth and name.startswith(("normal", "uniform", "rand")):
            result.fill_(0.3)
        return result


@contextmanager
def fixed_draws():
    """Whatever a model draws while it runs is a constant. A GPU has other random numbers."""
    mode = _FixedDraws()

    def count(change):
        return lambda *_: setattr(mode, "depth", mode.depth + change)

    with (
        module.register_module_forward_pre_hook(count(1)),
        module.register_module_forward_hook(count(-1), always_call=True),
        mode,
    ):
        yield


def without_dropout(spec):
    options = spec.resolved().options
    return ModelSpec(spec.name, options | {"dropout": 0.0} if "dropout" in options else options)


def short_fit(spec, train, val, checkpoint=None):
    """Two epochs of three steps, by the protocol of the model's own study."""
    size = len(train.sizes) // 3
    if entry(spec.name).stacks:
        return sgd.fit(
            spec, train, val, CELLS, Sgd(epochs=2, batch_size=size), 0, checkpoint, task=TWO_CLASSES
        )
    cells = slides.Grid().cells(spec.name)[:1]
    return adam.fit(
        spec,
        train,
        val,
        cells,
        slides.Adam(epochs=2, batch_size=size),
        0,
        checkpoint,
        task=TWO_CLASSES,
    )


def gradients(spec, bags, task):
    """Those of a new model's loss on all of `bags`, end to end."""
    with seeded(0, bags.device):
        model = build(spec, bags.width, task=task).to(bags.device)
    targets = task.fitted(bags.labels).targets(bags.labels)
    labels = torch.tensor(targets, dtype=torch.float32, device=bags.device)
    output = run(model, replace(bags.batch(np.arange(len(labels))), labels=labels))
    loss = task.loss(output.logits.squeeze(-1), labels)
    loss = loss if output.aux_loss is None else loss + output.aux_loss.sum()
    parts = torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
    return torch.cat([part.flatten() for part in parts]).cpu().numpy()


def distance(found, wanted, floor=1e-12):
    """The size of the difference over that of `wanted`, whose values count as at least `floor`."""
    size = max(np.linalg.norm(wanted), floor * np.sqrt(np.size(wanted)))
    return float(np.linalg.norm(np.subtract(found, wanted)) / size)


def differences(spec, train, val, device):
    """How far `device` is from the CPU, by what is compared. `train` and `val` are `Bags`."""
    spec, model, found = without_dropout(spec), entry(spec.name), {}

    def load(bags, where):
        return LoadedBags.of(bags, where, model.told_patch_labels)

    with fixed_draws():
        if not model.fits_itself:
            found["gradients"] = distance(
                *(gradients(spec, load(val, d), TWO_CLASSES) for d in (device, CPU))
            )
        fits = [short_fit(spec, load(train, d), load(val, d)) for d in (device, CPU)]
        found["losses"] = distance(*(fit.history.filter(like="_loss").to_numpy() for fit in fits))
        (logits, maps), wanted = (infer_bags(fits[1].best_model(), val, d) for d in (device, CPU))
    # Without noise, a map of uncertainty is all rounding.
    parts = [distance(maps[name], values, 0.01) for name, values in wanted[1].items()]
    found["predictions"] = float(np.max([distance(logits, wanted[0], 0.01), *parts]))
    return found
