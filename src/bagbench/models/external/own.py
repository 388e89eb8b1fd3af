"""Builds a user's model, and holds it to the model interface."""

import inspect
from dataclasses import replace
from functools import partial

from torch import Tensor, nn

from bagbench.bags.batch import Batch
from bagbench.config.own_source import load_own
from bagbench.config.registry import ModelSpec, entry, is_own
from bagbench.io.errors import InputError
from bagbench.models.external.torchmil import TorchmilAdapter, is_torchmil
from bagbench.models.interface import Output, SelfFitting, Stack
from bagbench.tasks import Task


def takes_outputs(spec: ModelSpec) -> bool:
    """Whether it is a user's model with an argument `outputs`, for how many to give."""
    if not is_own(spec.name) or "outputs" in spec.options:
        return False
    return "outputs" in inspect.signature(load_own(spec.name)).parameters


def build(spec: ModelSpec, shape: tuple[int, ...], task: Task) -> nn.Module:
    """`shape` is the width, and for a `Stack` the cells too."""
    name, options, factory = spec.name, dict(spec.options), load_own(spec.name)
    if takes_outputs(spec):
        default = inspect.signature(factory).parameters["outputs"].default
        if not task.has_negatives or default is inspect.Parameter.empty:
            options["outputs"] = task.outputs
    arguments = [shape] if is_torchmil(factory) else list(shape)
    try:
        inspect.signature(factory).bind(*arguments, **options)
    except TypeError as error:
        raise InputError(
            f"{name} cannot be built from the feature width and the options {options} "
            f"({error}). Give it `__init__(self, width, ...)`, and set the other arguments as "
            "`options` in `overrides`."
        ) from None
    model = factory(*arguments, **options)
    if not isinstance(model, nn.Module):
        raise InputError(f"{name} gave a {type(model).__name__}. Derive it from torch.nn.Module.")
    for kind, planned in ((SelfFitting, entry(name).fits_itself), (Stack, entry(name).stacks)):
        if isinstance(model, kind) != planned:
            raise InputError(
                f"{name}: its source does not show whether it is a {kind.__name__}. Define it by a "
                f"class statement, with bagbench's {kind.__name__} as a base only if it is one."
            )
    if not isinstance(model, SelfFitting) and not any(p.requires_grad for p in model.parameters()):
        raise InputError(
            f"{name} has no parameters to train. Create its layers in `__init__`, or derive it "
            "from bagbench.SelfFitting."
        )
    if is_torchmil(type(model)):
        return TorchmilAdapter(model, name, task)
    if not task.has_classes and not takes_outputs(spec):  # its own loss is one for labels 0 and 1
        model.register_forward_pre_hook(lambda _, inputs: inputs[0].with_labels(None))
    model.register_forward_hook(partial(_checked, name, task.outputs))
    return model


def _checked(
    name: str, outputs: int, model: nn.Module, inputs: tuple[Batch], output: object
) -> Output:
    """Take bare logits for an `Output`, and refuse shapes that would broadcast without a word."""
    (batch,), cells = inputs, (model.cells,) if isinstance(model, Stack) else ()
    if isinstance(output, Tensor):
        output = Output(output)
    if not isinstance(output, Output):
        raise InputError(
            f"{name}: forward returned a {type(output).__name__}. Return a tensor of logits, or "
            "bagbench.Output(logits, scores)."
        )

    def shaped(values: Tensor, field: str, unit: str, shape: tuple[int, ...]) -> Tensor:
        wanted = (*shape, *cells)
        if not isinstance(values, Tensor) or values.shape not in (wanted, (*wanted, 1)):
            found = tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__
            raise InputError(
                f"{name}: {field} came as {found}. Return a tensor of shape {wanted}, with one "
                f"value per {unit} of the batch."
            )
        return values.reshape(wanted)

    per_instance = partial(shaped, unit="instance", shape=(len(batch.features),))
    unit, shape = (
        ("bag and class", (len(batch), outputs)) if outputs > 1 else ("bag", (len(batch),))
    )
    return replace(
        output,
        logits=shaped(output.logits, "logits", unit, shape),
        scores=None if output.scores is None else per_instance(output.scores, "scores"),
        maps={key: per_instance(values, f"the map {key!r}") for key, values in output.maps.items()},
    )
