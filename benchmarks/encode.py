"""Memory and speed of encoding, on a sparse slide of 100,000 × 200,000 pixels.

python -m benchmarks.encode [--threads 2] [--fragments 6] [--device cpu]

Each contender runs in a process of its own. Times leave out imports and loading the network.
"""

import argparse
import io
import math
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import openslide
import tifffile
import timm
import torch
from PIL import Image
from torchvision.transforms.functional import normalize, to_tensor

from bagbench.bags.store import read_bags
from bagbench.config import encoding
from bagbench.training.device import claim_device
from bagbench.wsi.demo.draw import draw_slide
from bagbench.wsi.encode import SlideJob, SlideOutputs, encode_slide
from bagbench.wsi.encoder import Encoder
from bagbench.wsi.network import build_network
from bagbench.wsi.reader import SlideReader
from bagbench.wsi.tissue import find_tissue, lay_grid
from bagbench.wsi.weights import save_encoder
from benchmarks import timing

WIDTH, HEIGHT, MPP, TILE = 100_000, 200_000, 0.25, 512
NAME = "resnet50.a1_in1k"
TILING = encoding.Tiling()


def write_sparse_slide(path: Path, fragments: int) -> None:
    """A pyramid that stores only the tiles with tissue, as Philips scanners do."""
    tissue = draw_slide(np.random.default_rng(0), tumour=True).image
    spacing = HEIGHT // fragments // 2**15 * 2**15 or 2**12
    corners = [(2**15, index * spacing) for index in range(fragments)]

    def tiles(downsample: int) -> Iterator[bytes | None]:
        small, filled = tissue.reduce(downsample), {}
        for x, y in ((x // downsample, y // downsample) for x, y in corners):
            for row in range(y // TILE, (y + small.height) // TILE + 1):
                for column in range(x // TILE, (x + small.width) // TILE + 1):
                    tile = filled.setdefault((row, column), Image.new("RGB", (TILE, TILE), "white"))
                    tile.paste(small, (x - column * TILE, y - row * TILE))
        shape = (math.ceil(side // downsample / TILE) for side in (HEIGHT, WIDTH))
        for place in np.ndindex(*shape):
            data = io.BytesIO()
            if place in filled:
                filled[place].save(data, "JPEG", quality=90)
            yield data.getvalue()

    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for downsample in (2**level for level in range(9)):
            file.write(
                tiles(downsample),
                shape=(HEIGHT // downsample, WIDTH // downsample, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                subfiletype=int(downsample > 1),
                resolution=(10_000 / MPP / downsample,) * 2,
                resolutionunit="centimeter",
            )


def bagbench(folder: Path, device: torch.device, threads: int) -> tuple[float, Any]:
    """Everything that an encode job does, finding the tissue and writing the bag included."""
    encoder = Encoder(folder / "encoder.safetensors", device)
    outputs = SlideOutputs(folder / "bag.parquet", folder / "thumbnail.jpg", folder / "tissue.png")
    start = time.perf_counter()
    job = SlideJob("sparse", TILING, readers=threads)
    encode_slide(folder / "slide.tif", job, outputs, lambda: encoder)
    return time.perf_counter() - start, read_bags(outputs.bag).features


def plain_loop(folder: Path, device: torch.device, threads: int) -> tuple[float, Any]:
    """Read 64 patches, encode them, repeat. It is given the patches' positions."""
    network = timm.create_model(NAME, pretrained=True, features_only=True, out_indices=[3])
    network = network.eval().to(device)
    with SlideReader(folder / "slide.tif") as scan:
        corners = lay_grid(find_tissue(scan, MPP, TILING)[1], 256, TILING.min_coverage).tolist()
    start, features = time.perf_counter(), []
    with openslide.OpenSlide(folder / "slide.tif") as slide, torch.no_grad():
        for first in range(0, len(corners), 64):
            regions = [slide.read_region(xy, 0, (256, 256)) for xy in corners[first : first + 64]]
            images = torch.stack([to_tensor(region.convert("RGB")) for region in regions])
            images = normalize(images, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
            features.append(network(images.to(device))[0].mean(dim=(2, 3)).cpu().numpy())
    return time.perf_counter() - start, np.concatenate(features)


def measure(
    contender: Callable[..., tuple[float, Any]], folder: Path, device: str, threads: int
) -> tuple[float, Any, float, float]:
    """Seconds, features, peak gigabytes, and the CPU's matrix-product rate before and after."""
    claimed = claim_device(device, threads)
    before = timing.seconds(timing.products, 10)
    seconds, features = contender(folder, claimed, threads)
    rate = timing.product_rate((before + timing.seconds(timing.products, 10)) / 20)
    return seconds, features, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--fragments", type=int, default=6, choices=range(1, 49), metavar="1..48")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    results = []
    per_patch = timing.gigaflop(build_network(NAME, truncate=True), torch.zeros(1, 3, 256, 256))
    columns = ("Patches", "Patches a second", "Peak, GB", "Share of GFLOP/s")
    timing.print_row("Encoding", *columns, header=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_sparse_slide(folder / "slide.tif", options.fragments)
        save_encoder(folder / "encoder.safetensors", encoding.Encoder(name=NAME))
        for contender in (bagbench, plain_loop):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                task = pool.submit(measure, contender, folder, options.device, options.threads)
                seconds, features, gigabytes, rate = task.result()
            results.append((seconds, torch.tensor(features)))
            count, speed = len(features), len(features) / seconds
            share = (
                f"{speed * per_patch / rate:.0%} of {rate:.0f}" if options.device == "cpu" else ""
            )
            timing.print_row(contender.__name__, count, f"{speed:.1f}", f"{gigabytes:.2f}", share)
    (ours, our_features), (theirs, their_features) = results
    cosine = torch.cosine_similarity(our_features.double(), their_features.double()).min()
    print(f"{theirs / ours:.2f} times as fast; lowest cosine between the two {cosine:.8f}")


if __name__ == "__main__":
    main()
