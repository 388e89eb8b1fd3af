"""`provenance.json`: the records of exactly those jobs that a run's results descend from."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from bagbench.io.atomic import StrPath, write_text
from bagbench.runtime.records import Record, Records

VERSION = 2  # in an archive, names and paths may be withheld


def write_provenance(path: StrPath, results: Iterable[str], settings: Mapping[str, Any]) -> None:
    """Follow the records beside `path` back from `results`, which lie under the same folder."""
    records = Records(Path(path).parent)
    pending, seen = set(records.names(results)), set[str]()
    jobs, unrecorded = dict[str, Record](), set[str]()
    while pending:
        seen.add(name := pending.pop())
        job = (records.awaited(records.of_file, name) or {}).get("job")
        if job in jobs:
            continue
        if job and (record := records.awaited(records.of_job, job)):
            jobs[job] = record
            pending |= record["inputs"].keys() - seen
        else:
            unrecorded.add(name)

    used = jobs.values()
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
