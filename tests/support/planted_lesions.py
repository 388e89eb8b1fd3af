"""Small models and planted-lesion cohorts for the tests of the slide study."""

import json

import numpy as np
import pandas as pd
from shapely import box, to_geojson

from bagbench.bags.store import Bags, write_bags
from bagbench.config.registry import ModelSpec
from bagbench.io.names import encode

WIDTH, STEP, COLUMNS = 6, 256, 6

_GATED = {"embedding": 16, "hidden": 8}
SLIDE_MODELS = {
    "logistic": {},
    "dsmil": {},
    "clam": _GATED,
    "clam_t": _GATED,
    "subbag": {"hidden": 8, "subset": 4},
    "transmil_nystrom": {"embedding": 8, "heads": 2, "landmarks": 4},
    **{f"bayes_mil_{kind}": _GATED for kind in ("vis", "sdpr", "apcrf", "crf")},
}


def small(name, **options):
    return ModelSpec(name, {**SLIDE_MODELS.get(name, {}), **options})


def planted(sizes, seed=0, shift=3.0):
    """Bags in rows of six. In every second one, the top left 3 × 3 patches are shifted."""
    labels = np.arange(len(sizes), dtype=np.int8) % 2
    rows, columns = np.divmod(np.concatenate([np.arange(size) for size in sizes]), COLUMNS)
    tumour = (rows < 3) & (columns < 3) & (np.repeat(labels, sizes) == 1)
    features = np.random.default_rng(seed).standard_normal((sum(sizes), WIDTH), dtype=np.float32)
    features[tumour, :2] += shift
    return Bags(
        ids=[f"{bag:03}" for bag in range(len(sizes))],
        sizes=np.array(sizes),
        features=features,
        positions=np.stack([columns, rows], axis=1) * STEP,
        step=STEP,
        labels=labels,
        instance_labels=tumour.astype(np.int8),
    )


def write_each(folder, bags, ids=None, settings=None):
    """One file a bag, as a cohort's `bags/` folder holds them."""
    paths = []
    for name, start, size in zip(ids or bags.ids, bags.starts, bags.sizes, strict=True):
        rows = slice(start, start + size)
        where = {"positions": bags.positions[rows], "step": STEP}
        paths.append(folder / f"{encode(name)}.parquet")
        bag = Bags([name], np.array([size]), bags.features[rows], settings=settings or {}, **where)
        write_bags(paths[-1], bag)
    return paths


def write_cohort(folder, name, ids):
    """A `features` cohort of LUAD and LUSC slides under `folder`, and its part of the config."""
    bags = planted([36] * len(ids))
    write_each(folder / name / "bags", bags, ids)
    labels = pd.DataFrame({"slide_id": ids, "label": np.where(bags.labels, "LUSC", "LUAD")})
    labels.to_csv(folder / name / "labels.csv", index=False)
    lesion = {
        "type": "Feature",
        "geometry": json.loads(to_geojson(box(10, 10, 3 * STEP - 10, 3 * STEP - 10))),
        "properties": {"classification": {"name": "Tumor"}},
    }
    (folder / name / "outlines").mkdir()
    for slide in ids[1::2]:
        (folder / name / "outlines" / f"{slide}.geojson").write_text(json.dumps([lesion]))
    return {
        "name": name,
        "source": "features",
        "path": f"{name}/bags",
        "labels": f"{name}/labels.csv",
        "positive": "LUSC",
        "annotations": f"{name}/outlines",
        "mpp": 0.5,
    }
