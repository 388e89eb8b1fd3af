"""One table with a row for each instance: label, bag id and features."""

import json
import zlib
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from bagbench.cohorts.columns import Roles
from bagbench.cohorts.imported.arrays import Imported
from bagbench.cohorts.imported.layouts import packed_files
from bagbench.cohorts.imported.packed import read_scans
from bagbench.cohorts.imported.table_contents import Contents, Facts, as_bags, read_packed
from bagbench.cohorts.imported.table_file import TableFile
from bagbench.cohorts.labels import Entry, Labels
from bagbench.cohorts.sheet import file_of
from bagbench.config.columns import Columns
from bagbench.io.atomic import atomic_path
from bagbench.io.digests import MEMORY
from bagbench.tasks import Task
from bagbench.wsi.faults import system_faults

_VERSION = 5  # of what is remembered; raise it when the reading changes


class InstanceTable:
    """The table is read once. What it held is remembered for as long as the file stays as it is.

    Without `features`, only its ids and labels are read. `outside` are labels from other tables,
    whose copies are no features either.
    """

    def __init__(
        self,
        path: str,
        columns: Columns | None = None,
        roles: Roles = Task.roles,
        features: bool = True,
        outside: Labels | None = None,
    ) -> None:
        table = TableFile(path, columns or Columns(), roles, outside or Labels())
        self._packed = packed_files(path)
        self.files = self._packed or {str(file_of(path)): ""}  # with the split that each is
        known = [(entry.id, entry.label, entry.time) for entry in table.outside.entries]
        state = [_VERSION, zlib.crc32(ascii([known, table.outside.headers]).encode())]
        for status in (Path(file).stat() for file in self.files):
            state += [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        asked = ascii([path, table.columns, roles, features])
        self._memo = MEMORY.absolute() / f"{sha256(asked.encode()).hexdigest()}.npz"
        if (stored := self._stored()).pop("state", None) != state:
            with system_faults(path):
                facts, arrays = self._read(table, features)
            stored = vars(facts)
            with atomic_path(self._memo) as partial:
                text = np.frombuffer(json.dumps(stored | {"state": state}).encode(), np.uint8)
                np.savez(partial, facts=text, **arrays)
        self.facts = facts = Facts(**stored)
        self.labels = Labels([Entry(**e) for e in facts.entries], facts.headers, facts.understood)

    def bags(self) -> dict[str, Imported]:
        if self._packed:
            return {row[0]: bag for row, _, bag in read_scans(self._packed)}
        with np.load(self._memo) as stored:
            return as_bags(self.facts, stored, stored["features"])

    def _stored(self) -> dict[str, Any]:
        with suppress(FileNotFoundError), np.load(self._memo) as stored:
            return dict(json.loads(stored["facts"].tobytes()))
        return {}

    def _read(self, table: TableFile, features: bool) -> tuple[Facts, dict[str, Any]]:
        if self._packed:
            return read_packed(table, self._packed), {}
        contents = Contents(table)
        if not features:
            return contents.facts, {}
        contents.read_features()
        return contents.facts, contents.arrays
