"""What every model takes and gives.

A model is an `nn.Module`, built as ``Model(width, **options)``, whose ``forward(batch)`` returns
an `Output`. A `Stack` holds the weights of several grid cells at once. To the training protocols
a plain module is a stack of one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from torch import Tensor, nn

from bagbench.bags.batch import BagSource, Batch

Level = Literal["pred", "emb"]  # pool the instances' logits, or pool their features
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Output:
    """A model's answer for B bags of T instances. A `Stack` adds a last axis of C cells to each."""

    logits: Tensor  # (B,) log-odds, numbers or log hazard ratios; (B, K) for K > 2 classes
    scores: Tensor | None = None  # (T,) higher where an instance counts for more
    aux_loss: Tensor | None = None  # () added to the bags' mean loss in training
    maps: Mapping[str, Tensor] = field(default_factory=dict)  # (T,) each: other instance values


class Stack(nn.Module):
    """A model of C independent cells: every parameter and buffer has a leading cell axis.

    It is built as ``Model(width, cells, **options)``, and all cells start from the same weights.
    """

    def __init__(self, cells: int) -> None:
        super().__init__()
        self.cells = cells

    def summarise(self, batch: Batch) -> Batch:
        """Smaller bags that give the same logits whatever the weights, if the model has such."""
        return batch


class SelfFitting(nn.Module, ABC):
    """A model that no gradient protocol trains. It has no grid, and keeps its fit in buffers."""

    @abstractmethod
    def fit(self, train: BagSource, val: BagSource) -> None: ...

    def finding(self) -> str:
        """What the fit found, in one or two plain sentences that follow from the buffers."""
        return ""


class Stages:
    """What a long fit has worked out so far, as tensors and numbers in tuples and lists."""

    def __init__(self) -> None:
        self.changed: Callable[[], None] = lambda: None
        self._results: dict[str, Any] = {}

    def get(self, name: str, default: _Result) -> _Result:
        result: _Result = self._results.get(name, default)
        return result

    def put(self, name: str, result: object) -> None:
        self._results[name] = result
        self.changed()

    def once(self, name: str, compute: Callable[[], _Result]) -> _Result:
        """`compute` must draw no random numbers, since a resumed fit skips it."""
        if name not in self._results:
            self.put(name, compute())
        result: _Result = self._results[name]
        return result

    def state_dict(self) -> dict[str, Any]:
        return self._results

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._results = state


class Resumable(SelfFitting):
    """A model whose stopped fit starts again, and skips the `stages` that were saved."""

    def fit(self, train: BagSource, val: BagSource) -> None:
        self.fit_in_stages(train, val, Stages())

    @abstractmethod
    def fit_in_stages(self, train: BagSource, val: BagSource, stages: Stages) -> None: ...


def run(model: nn.Module, batch: Batch) -> Output:
    """Call any model, and return its output with the cell axis."""
    output: Output = model(batch)
    if isinstance(model, Stack):
        return output
    return replace(
        output,
        logits=output.logits[..., None],
        scores=None if output.scores is None else output.scores[..., None],
        aux_loss=None if output.aux_loss is None else output.aux_loss[..., None],
        maps={name: values[..., None] for name, values in output.maps.items()},
    )


def cell_state(model: nn.Module, cell: int) -> dict[str, Tensor]:
    """A copy of one cell's weights, which loads into the same model built with one cell."""
    stacked = isinstance(model, Stack)
    return {
        name: (value[cell : cell + 1] if stacked else value).detach().clone()
        for name, value in model.state_dict().items()
    }
