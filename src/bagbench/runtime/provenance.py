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
    pending = dict.fromkeys(records.names(results))  # with the digest that a job has read
    jobs, unrecorded = dict[str, Record](), set[str]()
    while pending:
        name, digest = pending.popitem()
        exists = (records.root / name).exists()
        made = (records.awaited(records.of_file, name) if exists else records.of_file(name)) or {}
        if not made.get("job") or digest not in (None, made["sha256"]):
            unrecorded.add(name)
        elif made["job"] not in jobs and (record := records.awaited(records.of_job, made["job"])):
            jobs[made["job"]] = record
            pending |= record["inputs"]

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
