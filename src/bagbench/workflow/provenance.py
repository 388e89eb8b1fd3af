"""`provenance.json`: the records of exactly those jobs that a run's results descend from."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from bagbench.io.atomic import StrPath, write_text

VERSION = 2  # in an archive, names and paths may be withheld


def write_provenance(path: StrPath, results: Iterable[str], settings: Mapping[str, Any]) -> None:
    """Follow the records beside `path` back from `results`, which lie under the same folder."""
    root = Path(path).parent
    files = (file for file in (root / "records").rglob("*.json") if not file.name.startswith("."))
    records = [json.loads(f.read_bytes()) for f in sorted(files, key=lambda f: f.stat().st_mtime)]
    maker = {name: index for index, record in enumerate(records) for name in record["outputs"]}

    pending = {Path(result).relative_to(root).as_posix() for result in results}
    jobs, unrecorded = set(), set()
    while pending:
        name = pending.pop()
        if name not in maker:
            unrecorded.add(name)
        elif maker[name] not in jobs:
            jobs.add(maker[name])
            pending.update(records[maker[name]]["inputs"])

    used = [records[index] for index in jobs]
    environments = Counter(json.dumps(record["environment"]) for record in used)
    sources = {(s["file"], s["sha256"]) for record in used for s in record["sources"]}
    provenance = {
        "format": "provenance",
        "version": VERSION,
        "settings": settings,
        "environments": [{**json.loads(e), "jobs": n} for e, n in sorted(environments.items())],
        "sources": [{"file": file, "sha256": digest} for file, digest in sorted(sources)],
        "files": dict(sorted(item for record in used for item in record["outputs"].items())),
        "unrecorded": sorted(unrecorded),
    }
    write_text(path, json.dumps(provenance, indent=1, ensure_ascii=False) + "\n")
