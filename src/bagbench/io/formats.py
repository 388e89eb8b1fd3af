"""The version stamp that every stored file carries, and stamped Parquet tables."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors import SafetensorError, safe_open

from bagbench.io.atomic import StrPath, atomic_path
from bagbench.io.errors import InputError

KEY = "bagbench"
VERSIONS = {
    "bags": 1,
    "encoder": 2,  # has the architecture and its options, the resizing and the pooling
    "history": 1,
    "model files": 1,
    "outlines": 2,  # counts from the scanned area's corner, as QuPath does, and states it
    "patch labels": 1,
    "predictions": 2,  # every study has the same columns, and the task
    "draws": 1,
    "examples": 2,  # scores are ranks among the fold's test patches, and scenes have an origin
    "fold": 2,  # has the task and the unit, and for survival the times
    "heatmap": 2,  # as the outlines
    "measures": 3,  # intervals resample groups, and calibration is of all folds together
    "patch predictions": 2,  # has each slide's frame
    "patch truth": 1,
    "slices": 1,
    "splits": 1,
    "thumbnail": 2,  # has an origin
    "tiles": 1,
    "weights": 3,  # has a digest and limits of features, and `auto` holds no training features
}


def stamp(kind: str, **details: Any) -> dict[str, str]:
    """The metadata, for Parquet or safetensors, of a file of this kind."""
    return {KEY: json.dumps({"format": kind, "version": VERSIONS[kind], **details}, sort_keys=True)}


def check_stamp(path: StrPath, text: str | bytes | None, kind: str) -> dict[str, Any]:
    """Parse a stamp, and refuse another kind of file or a version that is too new."""
    try:
        details: dict[str, Any] = json.loads(text or "")
        found, version = details["format"], int(details["version"])
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{path}: this file has no bagbench format stamp. Give a {kind} file that bagbench "
            "wrote; other programs drop the stamp when they save a copy."
        ) from None
    if found != kind:
        raise InputError(f"{path}: this file holds {found}. Give one that holds {kind}.")
    if version > VERSIONS[kind]:
        raise InputError(
            f"{path}: the {kind} are in format {version}, and this bagbench reads up to format "
            f"{VERSIONS[kind]}. Upgrade bagbench."
        )
    return details


def weights_stamp(path: StrPath) -> dict[str, Any]:
    """Without loading the weights, or torch."""
    try:
        with safe_open(path, "np") as file:
            return check_stamp(path, (file.metadata() or {}).get(KEY), "weights")
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: cannot be read as weights ({error}). Copy it again.") from error


@contextmanager
def open_parquet(path: StrPath, kind: str) -> Iterator[tuple[pq.ParquetFile, dict[str, Any]]]:
    """Open a stamped Parquet file, and yield it with its stamp."""
    try:
        with pq.ParquetFile(path) as file:
            yield file, check_stamp(path, (file.metadata.metadata or {}).get(KEY.encode()), kind)
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file. Check the path.") from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeDecodeError, OSError) as error:
        raise InputError(
            f"{path}: cannot be read as Parquet ({error}). Give a Parquet file that bagbench "
            "wrote; `source: features` and `bagbench.read_cohort` import .pt, .h5 and .npy files. "
            "If this is one of ours, copy it again, or ask the workflow for it with --force."
        ) from error


def write_frame(
    path: StrPath, frame: pd.DataFrame, kind: str, details: Mapping[str, Any] | None = None
) -> None:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    with atomic_path(path) as partial:
        pq.write_table(table.replace_schema_metadata(stamp(kind, **(details or {}))), partial)


def read_frame(path: StrPath, kind: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A stamped table, and its stamp."""
    with open_parquet(path, kind) as (file, details):
        return file.read().to_pandas(), details
