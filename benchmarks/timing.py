"""How the benchmarks measure. Contenders take turns, so that a busy machine slows all alike."""

import statistics
import time

import torch
from torch.utils.flop_counter import FlopCounterMode


def seconds(work, *arguments, clock=time.perf_counter):
    start = clock()
    work(*arguments)
    return clock() - start


def torch_clock():
    """Processor time if torch has one thread, since a busy machine changes that less."""
    return time.process_time if torch.get_num_threads() == 1 else time.perf_counter


def in_turns(contenders, rounds=3, shortest=1.5, patience=10, clock=time.perf_counter):
    """Each contender's median seconds per repeat, where `contender(n)` does n repeats.

    A timed run lasts at least about `shortest` seconds. One longer than `patience` is not repeated.
    """
    repeats, times = {}, {}
    for name, work in contenders.items():
        count = 1
        while (elapsed := seconds(work, count, clock=clock)) < shortest:
            count = max(2 * count, int(1.1 * count * shortest / elapsed))
        repeats[name], times[name] = count, [elapsed / count]
    for _ in range(rounds - 1):
        for name, work in contenders.items():
            if times[name][0] < patience:
                times[name].append(seconds(work, repeats[name], clock=clock) / repeats[name])
    return {name: statistics.median(values) for name, values in times.items()}


def products(count, side=2048):
    """The contender that stands for the machine: square float32 matrix products."""
    matrix, result = torch.ones(side, side), torch.empty(side, side)
    for _ in range(count):
        torch.mm(matrix, matrix, out=result)


def gigaflop(work, *arguments):
    """The arithmetic in the matrix products and convolutions that `work` carries out."""
    # torch's formula for this gradient ignores groups. Only TransMIL's depthwise kernel has one.
    negligible = {torch.ops.aten.convolution_backward: lambda *_, **__: 0}
    with FlopCounterMode(display=False, custom_mapping=negligible) as counter:
        work(*arguments)
    return counter.get_total_flops() / 1e9


def product_rate(seconds_each):
    """GFLOP/s, from the time of one of `products`."""
    return gigaflop(products, 1) / seconds_each


def print_row(*cells, header=False):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    if header:
        print_row(*["---"] * len(cells))
