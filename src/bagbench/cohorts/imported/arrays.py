"""Reading one slide's features, in any supported format. No pickled code is ever run."""

import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile, is_zipfile

import numpy as np
from numpy.typing import NDArray

from bagbench.cohorts.imported.features import (
    AUGMENTED,
    augmented_rows,
    by_name,
    no_features,
    text_numbers,
)
from bagbench.cohorts.sheet import Table, read_sheets
from bagbench.config.columns import Columns
from bagbench.io.errors import InputError
from bagbench.io.text import is_empty, parse_number
from bagbench.wsi.faults import BadSlideError, read_surely

T = TypeVar("T")

_FEATURES = ("features", "feats", "X", "embedding", "slide_embedding")
_PLACES = ("coords", "obsm/spatial")
_MPP = ("level0_mpp", "mpp", "mpp_x", "slide_mpp", "base_mpp", "microns_per_pixel")
_POWER = ("level0_magnification", "objective_power", "magnification")
_MPP_AT_1X = 10.0  # by convention, 20× is 0.5 µm/px
_EARLY_STAMP = "224 px to 256 µm"
_MICRONS = dict.fromkeys(("um", "µm", "μm", "microns"), 1.0)  # in each unit; 0 for pixels
_MICRONS |= {_EARLY_STAMP.casefold(): 256 / 224, "mm": 1e3, "px": 0, "pixels": 0}


@dataclass(frozen=True)
class Imported:
    features: NDArray[Any]  # (T, M), or (M,) for a whole slide
    positions: NDArray[Any] | None = None  # (T, 2)
    step: float | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    side: float | None = None  # of a patch, where the file states it
    microns: float | None = None  # in one unit of the positions, if that is no level-0 pixel
    centred: bool = False  # whether positions are the patches' centres
    augmented: NDArray[Any] | None = None  # (T,), not 0 in rows that are altered copies of a patch
    span: float | None = None  # a patch's side in µm, where the file states or implies it
    mpp: float | None = None  # what the file suggests for level 0; only to compare scales by
    pixels: float | None = None  # a patch's side as it was encoded, where the file states it


def read_features(path: str, coords: str | None = None) -> Imported:
    suffix = Path(path).suffix.lower()
    if suffix == ".npy":
        return Imported(read_npy(path), None if coords is None else read_npy(coords))
    readers = {".parquet": _read_bags, ".pt": _read_tensor, ".csv": _read_csv}
    imported = _read(readers.get(suffix, _read_h5), path)
    if coords:
        return replace(imported, positions=_read(_slideflow_places, coords), centred=True)
    return imported


def read_npy(path: str) -> NDArray[Any]:
    return _read(lambda file: np.lib.format.open_memmap(file, mode="r"), path)


def is_of_whole_slide(features: Sequence[int], positions: Sequence[int] | None) -> bool:
    """By their shapes. A slide encoder may keep its patches' positions beside its one vector."""
    is_one_row = math.prod(features[:-1]) == 1
    return len(features) == 1 or (is_one_row and math.prod((positions or ())[:-1]) > 1)


def states_positions(path: str, coords: str | None = None) -> bool | None:
    """Whether a file's bag will have positions; None if it cannot be read."""

    def of_h5(path: str) -> bool:
        import h5py

        with h5py.File(path) as file:
            features, places = (_first(file, names) for names in (_FEATURES, _PLACES))
            shapes = (getattr(part, "shape", None) or (2, 2) for part in (features, places))
            return places is not None and not is_of_whole_slide(*shapes)

    def of_bags(path: str) -> bool | None:
        from bagbench.bags.store import read_header

        header = read_header(path)
        return header.step is not None if header.instances else None

    def of_others(path: str) -> bool:
        found = read_features(path, coords)
        places = found.positions
        return places is not None and not is_of_whole_slide(found.features.shape, places.shape)

    readers = {".parquet": of_bags, ".csv": of_others, ".npy": of_others}
    try:
        with _readable(path):
            return readers.get(Path(path).suffix.lower(), of_h5)(path)
    except BadSlideError:
        return None


def _read(reader: Callable[[str], T], path: str) -> T:
    def read() -> T:
        with _readable(path):
            return reader(path)

    return read_surely(read, [path])


@contextmanager
def _readable(path: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        said = str(error).replace(path, Path(path).name)
        raise BadSlideError(said.replace(", or ask the workflow for it with --force", "")) from None
    except (OSError, ValueError, EOFError, TypeError, KeyError, RuntimeError, BadZipFile) as error:
        cause = str(error).replace(path, Path(path).name)
        raise BadSlideError(
            f"{Path(path).name} cannot be read as an array of numbers ({cause}). Write it again."
        ) from None


def _read_h5(path: str) -> Imported:
    import h5py

    from bagbench.cohorts.imported.anndata import matrix_of, tiling_in

    with h5py.File(path) as file:
        if (features := _first(file, _FEATURES)) is None:
            raise ValueError(f"it holds {', '.join(file) or 'nothing'}, and no `features` or `X`")
        places = _first(file, _PLACES)
        flags = _first(file, (f"{group}{name}" for group in ("", "obs/") for name in AUGMENTED))
        said = tiling_in(file) | {
            key: value.decode() if isinstance(value, bytes) else value
            for part in (file, features, file if places is None else places)
            for key, value in part.attrs.items()
        }
        coords = None if places is None else matrix_of(places)
        if features.name == "/feats" and coords is not None:
            said |= _stamps_units(coords, said)
        imported = _with_scale(_as_stated(matrix_of(features), coords, said), said)
        return replace(imported, augmented=None if flags is None else matrix_of(flags))


def _first(mapping: Any, names: Iterable[str]) -> Any:
    return next((mapping[name] for name in names if name in mapping), None)


def _with_scale(imported: Imported, said: Mapping[str, Any]) -> Imported:
    """A bare `mpp` or `magnification` may be the patches' and not the scan's, so is not stored."""

    def number(*names: str) -> float:
        values = (np.ravel(said[name]).tolist() for name in names if name in said)
        numbers = (parse_number(str(value[0]).rstrip("xX×")) for value in values if value)
        return next((n for n in numbers if n and 0 < n < math.inf), 0)

    def scale(mpp: Sequence[str], power: Sequence[str]) -> float:
        return number(*mpp) or _MPP_AT_1X / (number(*power) or math.inf)

    span = number("patch_size") * scale(["target_mpp"], ["target_magnification"])
    sure = {"mpp": mpp} if (mpp := number("level0_mpp")) else {}
    return replace(
        imported,
        settings={**imported.settings, **sure},
        span=number("tile_size_um") or span or None,
        mpp=scale(_MPP, _POWER) or None,
        pixels=None if "level0_magnification" in said else number("patch_size") or None,
    )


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
    if side := float(said.get("patch_size_level0", 0)):  # TRIDENT's overlap is at its own scale
        overlap = float(said.get("overlap", 0)) / float(said.get("patch_size", side))
        step = side * (1 - overlap) if "overlap" in said else None
        return Imported(features, coords, step, settings, side)
    if "patch_size" in said and "downsample" in said:  # CLAM
        side = float(said["patch_size"] * round(np.ravel(said["downsample"])[0]))
    return Imported(features, coords, None, settings, side or None)


def load_tensors(path: str, mmap: bool = False) -> object:
    import torch

    try:
        return torch.load(path, "cpu", weights_only=True, mmap=mmap and is_zipfile(path))
    except pickle.UnpicklingError:
        raise ValueError("it is damaged, or holds pickled objects, which are never run") from None
    except (RuntimeError, IndexError, KeyError, EOFError):
        raise ValueError("it is damaged") from None


def _read_tensor(path: str) -> Imported:
    import torch

    loaded = load_tensors(path)
    parts = loaded if isinstance(loaded, dict) else {"features": loaded}
    tensors = {name: part.detach() for name, part in parts.items() if torch.is_tensor(part)}
    features = _first(tensors, [*_FEATURES, "last_layer_embed"])  # the last is Prov-GigaPath's
    if features is None:
        raise ValueError(f"it holds a {type(loaded).__name__}, and no tensor of `features`")
    flags = _first(tensors, AUGMENTED)
    return Imported(features.float().numpy(), augmented=None if flags is None else flags.numpy())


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
    if remarks := no_features(table, dropped):
        settings["remarks"] = remarks
    positions = text_numbers(table, position) if position else None
    features = text_numbers(table, kept)
    if not is_named and len(kept) == 1:  # as NumPy and pandas write a vector
        features = features[:, 0]
    flags = augmented_rows(table, lambda column: (row.cell(column) for row in table.rows))
    return Imported(features, positions, settings=settings, augmented=flags)


def _slideflow_places(path: str) -> NDArray[Any]:
    with np.load(path) as index:
        return np.asarray(index["locations" if "locations" in index else "arr_0"])
