"""Which bags that either earlier release imported must be imported again."""

import re
from contextlib import suppress
from pathlib import Path

from bagbench.io.digests import if_unchanged
from bagbench.migrations.earlier import Earlier

_SCALE = re.compile("mpp|microns_per_pixel|^magnification|objective_power")


def is_table_kept(old: Earlier) -> bool | str:
    """Whether a table of instances is the very one that was imported, and is still no scans."""
    assert old.plan.cohorts
    found = old.plan.cohorts.inventory(*old.wildcards)
    if found.of_scans:
        return "earlier releases did not read the places of a table's slices"
    return bool(if_unchanged(Path(str(found.slides[0].file)), old.record["sources"][-1]))


def import_fault(old: Earlier) -> str:
    """Why the bags of an `import_bag` or `import_table` job cannot stay, or "" if they can."""
    import numpy as np

    from bagbench.bags.store import read_bags
    from bagbench.cohorts.imported.features import AUGMENTED

    values, files = old.settings.values, old.settings.files
    placings = values.get("placings") or [values["placing"]]
    is_augmented, states_scale = _in_hdf5(files[0]) if files else (False, False)
    if states_scale or any(p["mpp"] or "fallback_mpp" in p for p in placings):
        return "earlier releases did not compare the scales of imported patches"
    for path in filter(Path.exists, (Path(old.plan.root, name) for name in old.record["outputs"])):
        if not len(bag := read_bags(path, features=False)):
            return "earlier releases stored faults that can pass, and refused slide embeddings"
        places = bag.positions
        repeats = places is not None and 1 < len(np.unique(places, axis=0)) < len(places)
        names = {name.casefold() for name in bag.settings.get("features", ())}
        if is_augmented or repeats or names.intersection(AUGMENTED):
            return "earlier releases took augmented and repeated rows for patches"
    return ""


def _in_hdf5(path: str) -> tuple[bool, bool]:
    """Whether it flags any row as augmented, and whether an attribute states a scale."""
    import h5py

    from bagbench.cohorts.imported.features import AUGMENTED

    with suppress(OSError), h5py.File(path, locking=False) as file:
        names = (name for part in (file, *file.values()) for name in part.attrs)
        is_augmented = any(file[name][()].any() for name in AUGMENTED if name in file)
        return is_augmented, any(map(_SCALE.search, names))
    return False, False
