"""Draws Shifted Mean bags."""

import numpy as np
import torch
from numpy.typing import NDArray

from bagbench.bags.store import Bags, labels_of
from bagbench.config.process import Process
from bagbench.config.synthetic import ShiftedMean
from bagbench.io.errors import InputError
from bagbench.synthetic import streams
from bagbench.synthetic.lesions import UNSHIFTED, draw_lesions
from bagbench.synthetic.noise import shape_noise, shift_vector
from bagbench.synthetic.slide import Drawn, draw_slides


def generate(data: ShiftedMean, n: int, delta: float, stream: int, *, mixed: bool = False) -> Bags:
    """Draw `n` bags by eqs 5–7, or by a `Process`. `mixed` slides are sure to have both classes."""
    how = (process := Process.of(data)), n, delta, stream
    drawn = draw_slides(*how, mixed) if process.layout == "slide" else _draw_rectangles(*how)
    sizes, features, positions, labels, shifted = drawn
    ids = [f"bag{bag}" for bag in range(n)]
    settings = {"data": data.model_dump(), "n": n, "delta": delta, "stream": stream}
    return Bags(ids, sizes, features, positions, 1, labels, shifted.astype(np.int8), settings)


def _draw_rectangles(data: Process, n: int, delta: float, stream: int) -> Drawn:
    """The order of the draws is part of the result: it gives the authors' bags, bit for bit."""
    source = torch.Generator().manual_seed(stream)

    def sides() -> NDArray[np.int64]:
        return torch.randint(data.s_low, data.s_high + 1, (n,), generator=source).numpy()

    widths = sides()
    heights = sides() if data.layout == "grid" else np.ones_like(widths)
    sizes = widths * heights
    noise = torch.randn(int(sizes.sum()), data.m, generator=source, dtype=torch.float32)
    rows, columns = data.block
    places = (widths - columns + 1) * (heights - rows + 1)
    blocks = [int(torch.randint(count, (1,), generator=source)) for count in places]
    chances = torch.full((n,), data.q_pos, dtype=torch.float32)
    labels = torch.bernoulli(chances, generator=source).numpy().astype(np.int8)

    extras = np.random.RandomState([stream, 1])  # for what the paper's process does not draw
    marks = np.concatenate(
        [
            draw_lesions(data, (height, width), label, place, extras)
            for height, width, label, place in zip(heights, widths, labels, blocks, strict=True)
        ]
    )
    starts = np.cumsum(sizes) - sizes
    owner = np.repeat(np.arange(n), sizes)
    y, x = np.divmod(np.arange(len(noise)) - starts[owner], widths[owner])
    shape_noise(noise.numpy(), data, stream)
    features = noise.mul_(data.sigma).add_(data.mu).numpy()
    for kind in range(data.kinds):
        features[marks == kind] += shift_vector(data, delta, kind).astype(np.float32)
    if data.offset:
        offsets = extras.normal(0, data.offset, (n, data.m)).astype(np.float32)
        shape_noise(offsets, data, stream)
        for bag, offset in zip(np.split(features, starts[1:]), offsets, strict=True):
            bag += offset
    return sizes, features, np.stack([x, y], axis=1), labels, marks != UNSHIFTED


def training_bags(data: ShiftedMean, n: int, delta: float, seed: int = 0) -> Bags:
    return _with_both_classes(generate(data, n, delta, streams.training(seed)), "training", "n")


def validation_bags(data: ShiftedMean, n: int, delta: float, seed: int = 0) -> Bags:
    """The ⌊n/4⌋ bags that go with a training set of `n`."""
    bags = generate(data, n // 4, delta, streams.validation(seed), mixed=True)
    return _with_both_classes(bags, "validation", f"n, which is {n}")


def shared_test_bags(data: ShiftedMean, n: int, delta: float) -> Bags:
    return _with_both_classes(generate(data, n, delta, streams.TEST), "test", "n_test")


def _with_both_classes(bags: Bags, part: str, setting: str) -> Bags:
    """Refuse bags on which AUROC is undefined. `setting` is what the user can raise."""
    if len(set(labels_of(bags))) < 2:
        only = "positive" if labels_of(bags)[0] else "negative"
        raise InputError(
            f"all {len(bags)} {part} bags came out {only}, and AUROC needs both classes. Raise "
            f"{setting}, or bring q_pos nearer to 0.5."
        )
    return bags
