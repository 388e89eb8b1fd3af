"""What every script in `scripts/` does around its call into the package."""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bagbench.errors import InputError


@contextmanager
def running(namespace: dict[str, Any]) -> Iterator[Any]:
    """Yield the job that Snakemake put among a script's `globals()`.

    Messages go to the terminal and to the job's log. An `InputError` ends the job with its
    message alone.
    """
    job = namespace["snakemake"]
    log = logging.getLogger("bagbench")
    log.setLevel(logging.INFO)
    log.propagate = False
    title = " ".join([job.rule, *job.wildcards]).replace("%", "%%")
    terminal = logging.StreamHandler()
    terminal.setFormatter(logging.Formatter(f"[{title}] %(message)s"))
    log.addHandler(terminal)
    Path(job.log[0]).parent.mkdir(parents=True, exist_ok=True)
    log.addHandler(logging.FileHandler(job.log[0], mode="w", encoding="utf-8"))
    try:
        yield job
    except InputError as error:
        log.error("Error: %s", error)
        sys.exit(1)
    except Exception:
        log.error(traceback.format_exc())
        sys.exit(1)
