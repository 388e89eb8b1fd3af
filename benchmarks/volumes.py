"""Peak memory of encoding a CT of 512 × 512 × 1,000, and the share of the time that reading takes.

python -m benchmarks.volumes [--slices 1000] [--encode 40] [--forms nii.gz dicom jpeg]

Each form is encoded in a process of its own, on one thread, and times are processor times. Reading
is all that comes before the encoder: headers, voxels, resizing and windows. With `--encode`, only
so many slices go through the network, and its time for the rest is extrapolated.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
from pydicom import uid
from safetensors.torch import save_file

from bagbench.config import encoding
from bagbench.config.cohorts import WINDOWS
from bagbench.io.sources import Source
from bagbench.volumes.encode import encode_scan
from bagbench.volumes.slices import Slicing
from bagbench.wsi.encoder import Encoder
from bagbench.wsi.network import build_network
from bagbench.wsi.weights import save_encoder
from benchmarks import timing
from tests.support.scans import write_dicom, write_nifti

NAME, SIDE = "resnet50.a1_in1k", 512
SYNTAXES = {"dicom": uid.ExplicitVRLittleEndian, "jpeg": uid.JPEGLosslessSV1}


class TimedEncoder(Encoder):
    """It times the network, and stands in for it after `most` slices."""

    most, count, seconds, features = None, 0, 0.0, None

    def __call__(self, pixels):
        if self.most is None or self.count < self.most:
            start = time.process_time()
            self.features = super().__call__(pixels)
            self.seconds += time.process_time() - start
            self.count += len(pixels)
        return self.features[: len(pixels)]


def write(folder, form, slices):
    """A noisy body in air, which compresses about as badly as a real one."""
    y, x = np.ogrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    volume = np.random.default_rng(0).integers(-24, 25, (slices, SIDE, SIDE), np.int16)
    volume += np.where(x**2 + 2 * y**2 < 0.8, 40, -1000).astype(np.int16)
    if form in SYNTAXES:
        return write_dicom(folder / form, volume, syntax=SYNTAXES[form])
    return [write_nifti(folder / f"scan.{form}", volume)]


def measure(files, stored, most):
    torch.set_num_threads(1)
    encoder = TimedEncoder(stored, torch.device("cpu"))
    encoder.most, start = most, time.process_time()
    slicing = Slicing("ct", list(WINDOWS.values()))
    bag = encode_scan("scan", [[Source(str(file)) for file in files]], slicing, encoder)
    reading = time.process_time() - start - encoder.seconds
    network = encoder.seconds * len(bag.features) / encoder.count
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return reading, network, peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def alone(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slices", type=int, default=1000)
    parser.add_argument("--encode", type=int)
    parser.add_argument("--forms", nargs="+", default=["nii.gz", *SYNTAXES])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        weights, stored = Path(scratch, "random.safetensors"), Path(scratch, "stored.safetensors")
        save_file(build_network(NAME, True, {}).state_dict(), weights)
        save_encoder(stored, encoding.Encoder(name=NAME, weights=str(weights)))
        timing.print_row("Form", "Reading, s", "Network, s", "Reading", "Peak, GB", header=True)
        for form in given.forms:
            files = alone(write, Path(scratch), form, given.slices)
            reading, network, peak = alone(measure, files, stored, given.encode)
            share = f"{reading / (reading + network):.0%}"
            timing.print_row(form, f"{reading:.1f}", f"{network:.0f}", share, f"{peak:.2f}")


if __name__ == "__main__":
    main()
