"""Pseudonyms of slides and patients, from a secret key that stays in the results folder."""

import hmac
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

import pandas as pd

from bagbench.io.csv import read_csv, write_csv
from bagbench.io.errors import InputError

# Neither is any job's output, because Snakemake deletes those when a job fails or starts again.
KEY, TABLE = "pseudonyms.key", "pseudonyms.csv"

_COLUMNS = ["pseudonym", "id"]


class Pseudonyms:
    def __init__(self, root: Path) -> None:
        key, self._table = root / KEY, root / TABLE
        if self._table.exists() and not key.exists():
            raise InputError(
                f"{key} is missing, so this archive's pseudonyms would differ from earlier ones. "
                f"Restore it, or move {self._table} elsewhere to start with a new key."
            )
        with suppress(FileExistsError), key.open("x") as file:
            print(secrets.token_hex(32), file=file, flush=True)
            os.fsync(file.fileno())
        self._key, self._ids = key.read_bytes().strip(), dict[str, str]()
        if not re.fullmatch(rb"[0-9a-f]{64}", self._key):
            raise InputError(
                f"{key} is damaged. Restore it, or move it and {TABLE} elsewhere to start with a "
                "new key."
            )

    def of(self, kind: str, name: str) -> str:
        """Slide 7 and patient 7 get unrelated ones, or numbered ids could be worked back."""
        digest = hmac.digest(self._key, f"{kind} {name}".encode(), "sha256")
        self._ids[pseudonym := f"{kind}-{digest.hex()[:16]}"] = name
        return pseudonym

    def save(self) -> None:
        """The table keeps the rows of earlier exports, whose archives may be in others' hands."""
        if self._table.exists():
            self._ids = dict(read_csv(self._table, _COLUMNS).to_numpy()) | self._ids
        write_csv(self._table, pd.DataFrame(sorted(self._ids.items()), columns=_COLUMNS))
