"""Where CLAM, TRIDENT, STAMP, Slideflow, DSMIL, torchmil and bagbench keep their features."""

from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote

from bagbench.cohorts.files import FEATURE_SUFFIXES, id_of, suffix_of, walk
from bagbench.cohorts.inventory import Source
from bagbench.cohorts.sheet import file_of

_OTHER_FOLDERS = ("coords", "labels", "patch_labels", "patches")
_PARTS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def is_instance_table(path: str) -> bool:
    """Whether all the bags are imported together, as those of `packed_files` are too."""
    is_of_slide = file_of(path).suffix.lower() in (".h5", ".hdf5", ".h5ad", ".npy", ".pt")
    return bool(packed_files(path)) or (file_of(path).is_file() and not is_of_slide)


def packed_files(path: str) -> dict[str, str]:
    """The files that each hold all the scans of a split, with that split."""
    if (top := file_of(path)).is_file():
        is_packed = top.suffix.lower() == ".pth" or (top.suffix == ".pt" and top.stem in _PARTS)
        return {str(top): ""} if is_packed else {}
    for suffix, fewest in ((".pth", 1), (".pt", 2)):  # a slide's file may be called test.pt
        files = {str(top / (name + suffix)): part for name, part in _PARTS.items()}
        if len(found := {f: part for f, part in files.items() if Path(f).is_file()}) >= fewest:
            return found
    return {}


def find_features(path: str) -> dict[str, list[Source]]:
    """Feature files by id. Of CLAM's two files for a slide, the one with positions counts.

    TRIDENT's embeddings of whole slides count only where there are none of patches.
    """
    files, depth = walk(path, "path"), len(Path(path).expanduser().parts)
    found, of_slides = defaultdict[str, list[Source]](list), defaultdict[str, list[Source]](list)
    for file in files:
        folders = Path(file.path).parts[depth:-1]
        if suffix_of(file) in FEATURE_SUFFIXES and set(folders).isdisjoint(_OTHER_FOLDERS):
            name = unquote(id_of(file.path)) if suffix_of(file) == ".parquet" else id_of(file.path)
            is_whole = any(folder.startswith("slide_features") for folder in folders)
            (of_slides if is_whole else found)[name].append(file)
    found = found or of_slides
    for file in [] if found else filter(_is_csv_of_numbers, files):  # DSMIL's, among its lists
        found[id_of(file.path)].append(file)
    return {
        name: [file for file in files if suffix_of(file) != ".pt"] or files
        for name, files in found.items()
    }


def _is_csv_of_numbers(file: Source) -> bool:
    """Whether the last whole line within the first 64 kB is mostly digits."""
    if suffix_of(file) != ".csv":
        return False
    with file.open() as opened:
        lines = opened.read(2**16).replace(b"\0", b"").strip().splitlines()
    last = lines[-1 if len(lines) < 3 else -2] if lines else b""
    return not last or (b"/" not in last and sum(map(last.count, b"0123456789")) > len(last) / 2)


def companion(features: str, kind: str) -> str | None:
    """torchmil's `coords`, `labels` or `patch_labels` file for a file of features.

    Slideflow's `coords` lie beside its `.pt` file.
    """
    if kind == "coords" and features.lower().endswith(".pt"):
        index = f"{features[:-3]}.index.npz"
        return index if Path(index).is_file() else None
    if not features.lower().endswith(".npy"):
        return None
    file = Path(features)
    beside = (folder / kind / file.name for folder in file.parents[1:3])
    return next((str(path) for path in beside if path.is_file()), None)
