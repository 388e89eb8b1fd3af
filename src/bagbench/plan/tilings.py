"""Each cohort's tiling. One that is to be predicted takes it from the slides behind its models."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from bagbench.cohorts.find import has_labels
from bagbench.config.encoding import Tiling
from bagbench.config.slides import Slides
from bagbench.io.errors import InputError

_log = logging.getLogger(__name__)


def tilings(study: Slides) -> dict[str, Tiling]:
    """Of the cohorts that tile scans of their own."""
    scanned, wanted = [c for c in study.cohorts if c.available and c.is_scanned], study.predict
    owners = {cohort.name: cohort for cohort in scanned if not cohort.bags_of}
    found = {name: study.tiling_of(cohort) for name, cohort in owners.items()}
    if len(owners) < 2 and not wanted.folder:
        return found
    labelled = {c.name: c.bags_of or c.name for c in scanned if has_labels(c)}
    sources = [labelled[name] for name in wanted.trained_on or labelled if name in labelled]
    new = [name for name in owners if name in wanted.cohorts or name not in labelled.values()]
    # A labelled cohort may be predicted too. If it is public, or named as a source, it stays as is.
    following = [n for n in new if not owners[n].is_public and n not in wanted.trained_on]
    for name in new:
        encoder = study.encoder_of(owners[name])
        trained = {
            f"'{source}'": dict(found[source])
            for source in sources
            if source not in following and study.encoder_of(owners[source]) == encoder
        }
        if wanted.folder:
            trained = {wanted.folder: next(_earlier(Path(wanted.folder).expanduser()), {})}
        if name in following:
            found[name] = found[name].with_defaults(next(iter(trained.values()), {}))
        for source, tiling in trained.items():
            if keys := [
                f"`{k}`" for k, value in tiling.items() if getattr(found[name], k) != value
            ]:
                text = (
                    "Warning, cohort '%s': its tiling differs in %s from that of %s, whose models "
                    "predict it. Give both the same `tiling`, or see `predict.trained_on`."
                )
                _log.warning(text, name, ", ".join(keys), source)
    return found


def _earlier(models: Path) -> Iterator[dict[str, Any]]:
    """The tiling behind an earlier run's models: from its bags, or else from the weights."""
    from bagbench.bags.store import read_header  # most plans do without Arrow
    from bagbench.io.formats import weights_stamp

    stated = []
    for bag in sorted(models.parent.glob("bags/*.parquet"))[:9]:
        with suppress(InputError, KeyError):
            stated.append({"ink": "keep"} | read_header(bag).settings["tiling"])
    if stated:
        yield max(stated, key=stated.count)  # as some slides may have `overrides`
    for file in sorted(models.glob("*/fold*.safetensors")):
        with suppress(InputError, KeyError):
            about = weights_stamp(file)["details"]
            if scale := re.search(r"(\d+) px at ([\d.]+) µm/px", about["features"]["encoder"]):
                yield {"size": int(scale[1]), "mpp": float(scale[2])}
