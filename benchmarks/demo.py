"""The demo from nothing, on two cores. It downloads ResNet-50's weights if they are not cached.

python -m benchmarks.demo
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

import bagbench
from benchmarks.timing import print_row, seconds

TARGET_SECONDS = 6 * 60


def minutes(time):
    return f"{round(time) // 60} min {round(time) % 60:02} s"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "snakemake", "-s", bagbench.snakefile(), "--cores", "2"]
        fresh = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/kernels"}  # as after installing
        elapsed = seconds(partial(subprocess.run, command, cwd=folder, env=fresh, check=True))
    print_row("Run", "Time", "Target", header=True)
    print_row("The demo, on two cores", minutes(elapsed), minutes(TARGET_SECONDS))
