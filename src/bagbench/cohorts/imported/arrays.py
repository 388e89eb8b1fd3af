"""Reading one slide's features, in any supported format. No pickled code is ever run."""

import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from bagbench.cohorts.sheet import Table, read_sheets
from bagbench.config.cohorts import Columns
from bagbench.io.errors import InputError
from bagbench.io.text import is_empty, parse_number
from bagbench.wsi.faults import MAX_PATCHES, BadSlideError, check_access

_EARLY_STAMP = "224 px to 256 µm"
_MICRONS = {
    _EARLY_STAMP.casefold(): 256 / 224,
    "um": 1.0,
    "µm": 1.0,
    "μm": 1.0,
    "microns": 1.0,
    "mm": 1e3,
    "px": None,
    "pixels": None,
}


@dataclass(frozen=True)
class Imported:
    features: NDArray[Any]  # (T, M)
    positions: NDArray[Any] | None = None  # (T, 2)
    step: float | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    side: float | None = None  # of a patch, where the file states it
    microns: float | None = None  # in one unit of the positions, if that is no level-0 pixel
    centred: bool = False  # whether positions are the patches' centres


def read_features(path: str, coords: str | None = None) -> Imported:
    check_access(path)
    suffix = Path(path).suffix.lower()
    if suffix == ".npy":
        return Imported(read_npy(path), None if coords is None else read_npy(coords))
    with _readable(path):
        readers = {".parquet": _read_bags, ".pt": _read_tensor, ".csv": _read_csv}
        imported = readers.get(suffix, _read_h5)(path)
    return (
        replace(imported, positions=_slideflow_places(coords), centred=True) if coords else imported
    )


def read_npy(path: str) -> NDArray[Any]:
    check_access(path)
    with _readable(path):
        array: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
        return array


def states_positions(path: str) -> bool | None:
    """Whether an HDF5, Parquet or CSV file has positions; None if it cannot be read."""
    try:
        with _readable(path):
            if Path(path).suffix.lower() == ".csv":
                return _read_csv(path).positions is not None
            if Path(path).suffix.lower() == ".parquet":
                from bagbench.bags.store import read_header

                header = read_header(path)
                return header.step is not None if header.instances else None
            import h5py

            with h5py.File(path) as file:
                return "coords" in file
    except BadSlideError:
        return None


@contextmanager
def _readable(path: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        said = str(error).replace(path, Path(path).name)
        raise BadSlideError(said.replace(", or ask the workflow for it with --force", "")) from None
    except (OSError, ValueError, EOFError, TypeError, KeyError, BadZipFile) as error:
        cause = str(error).replace(path, Path(path).name)
        raise BadSlideError(
            f"{Path(path).name} cannot be read as an array of numbers ({cause}). Write it again."
        ) from None


def _read_h5(path: str) -> Imported:
    import h5py

    with h5py.File(path) as file:
        name = next((name for name in ("features", "feats") if name in file), None)
        if name is None or not isinstance(file[name], h5py.Dataset):
            raise ValueError(f"it holds {', '.join(file) or 'nothing'}, and no `features`")
        if max(file[name].shape, default=0) > MAX_PATCHES:
            raise ValueError(f"it has over {MAX_PATCHES:,} patches")
        said = {
            key: value.decode() if isinstance(value, bytes) else value
            for part in (file, file[name], file.get("coords", file))
            for key, value in part.attrs.items()
        }
        coords = file["coords"][()] if "coords" in file else None
        if name == "feats" and coords is not None:
            said |= _stamps_units(coords, said)
        return _as_stated(file[name][()], coords, said)


def _stamps_units(coords: NDArray[Any], said: Mapping[str, Any]) -> dict[str, Any]:
    """STAMP's older files state no unit. In the oldest, a tile of 256 µm spans 224 units."""
    if str(said.get("unit")).casefold() in _MICRONS:
        return {}
    if "tile_size_um" in said:
        return {"unit": "um"}
    gaps = np.diff(np.unique(coords))
    if said.get("tile_size", gaps.min() if len(gaps) else 0) == 224 and "patch_size" not in said:
        return {"unit": _EARLY_STAMP, "tile_size_um": 256.0, "tile_size_px": 224}
    return {}


def _as_stated(
    features: NDArray[Any], coords: NDArray[Any] | None, said: Mapping[str, Any]
) -> Imported:
    """What the attributes of TRIDENT, STAMP and CLAM say of the encoder and of the positions."""
    encoder = said.get("encoder") or said.get("extractor")
    settings: dict[str, Any] = {"encoder": str(encoder)} if encoder else {}
    if coords is None:
        return Imported(features, settings=settings)
    if (unit := str(said.get("unit", "px")).casefold()) not in _MICRONS:
        raise ValueError(f"its positions are in '{unit[:20]}', and not in pixels or µm")
    if microns := _MICRONS[unit]:  # STAMP
        side = said.get("tile_size_um", said.get("tile_size"))
        if side is not None:
            settings["scale"] = f"{said['tile_size_px']} px of " if "tile_size_px" in said else ""
            settings["scale"] += f"{side:g} µm"
        if unit == _EARLY_STAMP.casefold():
            settings["remarks"] = [
                f"it is taken for an early file of STAMP's, which count {_EARLY_STAMP}"
            ]
        side = side and float(side) / microns
        return Imported(features, coords, None, settings, side, microns)
    if "patch_size" in said and "target_magnification" in said:
        settings["scale"] = f"{said['patch_size']} px at {said['target_magnification']}×"
    if side := float(
        said.get("patch_size_level0", 0)
    ):  # TRIDENT, whose overlap is at the target's scale
        overlap = float(said.get("overlap", 0)) / float(said.get("patch_size", side))
        return Imported(
            features, coords, side * (1 - overlap) if "overlap" in said else None, settings, side
        )
    if "patch_size" in said and "downsample" in said:  # CLAM
        side = float(said["patch_size"] * round(np.ravel(said["downsample"])[0]))
    return Imported(features, coords, None, settings, side or None)


def _read_tensor(path: str) -> Imported:
    import torch

    try:
        loaded = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError("it is damaged, or holds pickled objects, which are never run") from None
    except (RuntimeError, IndexError, KeyError) as error:
        if "allocate" in str(error):
            raise
        raise ValueError("it is damaged") from None
    if not isinstance(loaded, torch.Tensor):
        raise ValueError(f"it holds a {type(loaded).__name__}, not a tensor")
    return Imported(loaded.detach().float().numpy())


def _read_bags(path: str) -> Imported:
    from bagbench.bags.store import read_bags

    bags = read_bags(path)
    if reason := bags.settings.get("reason"):
        raise BadSlideError(reason)
    if len(bags) > 1:
        raise ValueError(f"it holds {len(bags)} bags; give that file itself as `path`")
    microns = 1.0 if bags.settings.get("in_microns") else None
    return Imported(bags.features, bags.positions, bags.step, bags.settings, microns=microns)


def _read_csv(path: str) -> Imported:
    """A row for each patch. DSMIL's files have the columns' numbers as their header."""
    from bagbench.cohorts.imported.features import by_name, text_numbers

    if not (rows := next(read_sheets(path))):
        raise ValueError("it is empty")
    top, numbers = rows[0].cells, [str(column) for column in range(len(rows[0].cells))]
    is_named = any(cell and parse_number(cell) is None and not is_empty(cell) for cell in top)
    if is_named or top in (numbers, ["", *numbers[:-1]], [*numbers[1:], str(len(top))]):
        table = Table.of(path, top, rows[1:])
    else:
        table = Table(path, numbers, numbers, rows)
    position, kept, dropped = by_name(table, (), Columns())
    settings: dict[str, Any] = {"features": [top[column] for column in kept]} if is_named else {}
    if surprises := [f"`{top[column]}` ({why})" for column, why in dropped.items() if why]:
        settings["remarks"] = [f"these columns are no features: {', '.join(surprises)}"]
    positions = text_numbers(table, position) if position else None
    return Imported(text_numbers(table, kept), positions, settings=settings)


def _slideflow_places(path: str) -> NDArray[Any]:
    check_access(path)
    with _readable(path), np.load(path) as index:
        return np.asarray(index["locations" if "locations" in index else "arr_0"])
