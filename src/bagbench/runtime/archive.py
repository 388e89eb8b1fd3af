"""The archive format: a zip of result files, and `manifest.json` with their digests."""

import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from bagbench.io.atomic import StrPath, atomic_path, write_bytes
from bagbench.io.errors import InputError
from bagbench.report.privacy import private_cohorts

VERSIONS = {
    "archive": 2,  # has pseudonyms, and no paths or unused columns
    "leaderboard": 1,
}
SHIPPED = "results/leaderboard.zip"  # an installed package has it beside its Snakefile
LARGEST_MEMBER = 2**30  # bytes, unpacked

_MANIFEST = "manifest.json"
# Small results. Bags, weights, histories, and predictions per patch stay behind, and so do the
# model to hand over and the review page.
_RESULTS = re.compile(
    r"(synthetic|(gap|blocks)/[^/]+)/([^/]+|predictions/.+)"
    r"|slides/[^/]+/(predicted/[^/]+/(scored/)?\w+\.(csv|json)|\w+\.(csv|json|parquet))"
    r"|slides/comparisons\.csv|provenance\.json|texts/check\.txt|leaderboard/scores\.json"
    # These picture and count the slides themselves, so no stored number could redraw them.
    r"|figures/slide_checks_[^/]+|tables/(cohort_summary|slide_problems)\.\w+"
)
_VERDICTS = re.compile(r"tables/[^/]+_claims\.csv")  # for `verify`
_LETTER = r"\w%\u00a0-\U0010ffff"  # `\w` leaves out the vowel signs of many scripts
_PLAIN_PATH = re.compile(rf"\w[{_LETTER}.+~-]*(/[{_LETTER}][{_LETTER}.+~-]*)*")


def write_archive(
    path: StrPath, provenance: StrPath, own_models: Mapping[str, list[str]], keep_ids: bool = False
) -> None:
    """Archive the files that `provenance` lists, so that no stale file of the folder gets in.

    `own_models` has the base classes of each user's model, whose code a reader will not have.
    """
    from bagbench.runtime.export import Export  # most plans do without pandas

    root, made = Path(provenance).parent, json.loads(Path(provenance).read_bytes())
    listed = [*made["files"], *made["unrecorded"], "provenance.json"]
    names = [name for name in listed if _RESULTS.fullmatch(name) or _VERDICTS.fullmatch(name)]
    names = [name for name in names if not _is_replicate(name, made["settings"])]
    if deleted := [name for name in names if not (root / name).is_file()]:
        raise InputError(f"{root / deleted[0]} has been deleted. Ask for it by its path first.")
    private = set() if keep_ids else private_cohorts(made["settings"])
    export = Export(root, made, private)
    about = {"pseudonymous": sorted(private), "settings": export.provenance["settings"]}
    write_zip(path, "archive", export.members(sorted(names)), **about, own_models=own_models)


def write_zip(path: StrPath, kind: str, members: Iterable[tuple[str, bytes]], **about: Any) -> None:
    digests = {}
    with atomic_path(path) as partial, zipfile.ZipFile(partial, "w") as archive:

        def add(name: str, content: bytes) -> None:
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # undated

        for name, content in members:
            add(name, content)
            digests[name] = hashlib.sha256(content).hexdigest()
        manifest = {"format": kind, "version": VERSIONS[kind], **about, "files": digests}
        add(_MANIFEST, json.dumps(manifest, indent=1).encode())


def _is_replicate(name: str, settings: Mapping[str, Any]) -> bool:
    """Their predictions could outweigh all else, and nothing reads them but `replicates.csv`."""
    found = re.fullmatch(r"synthetic/predictions/.+_seed(\d+)\.parquet", name)
    return found is not None and int(found[1]) not in settings["synthetic"]["seeds"]


@dataclass(frozen=True)
class Archive:
    path: Path
    settings: dict[str, Any]
    own_models: dict[str, list[str]]
    files: dict[str, str]  # the SHA-256 of each, by its path under results/<name>/
    kind: str = "archive"

    @classmethod
    def open(cls, path: StrPath) -> Self:
        file, package = Path(path).expanduser(), Path(__file__).parents[1]
        if file == Path(SHIPPED):
            homes = Path(), package / "workflow", package.parents[1]
            file = next((home / file for home in homes if (home / file).exists()), file)
        with _reading(file) as archive:
            manifest = json.loads(_member(archive, _MANIFEST))
            if (kind := manifest["format"]) not in VERSIONS:
                raise ValueError("its manifest is of another format")
            if manifest["version"] > VERSIONS[kind]:
                raise InputError(
                    f"{file}: the archive is in format {manifest['version']}, and this bagbench "
                    f"reads up to format {VERSIONS[kind]}. Upgrade bagbench."
                )
            if odd := [name for name in manifest["files"] if not _PLAIN_PATH.fullmatch(name)]:
                raise ValueError(f"it lists the path {odd[0]!r}")
            if manifest["version"] == 1:  # there was but one protocol
                for cohort in (manifest["settings"].get("slides") or {}).get("cohorts", ()):
                    cohort["protocol"] = "published"
            parts = {key: dict(manifest[key]) for key in ("settings", "own_models", "files")}
            return cls(file, kind=kind, **parts)

    def inputs_for_redrawing(self) -> dict[str, str]:
        """The members to unpack, by where each goes."""
        names = {name: name for name in self.files if _RESULTS.fullmatch(name)}
        for name in self.files if self.has_first_measures else ():
            if found := re.fullmatch(r"tables/slides_(.+)_claims\.csv", name):
                names[f"slides/{found[1]}/archived_claims.csv"] = name
        return names

    @property
    def has_first_measures(self) -> bool:
        """Whether its slide measures are in format 1, which has too little for today's verdicts."""
        return not any(name.endswith("/contrasts.csv") for name in self.files)

    @property
    def scored(self) -> list[tuple[str, str]]:
        """Each cohort that was an outside validation, and the one whose models it validated."""
        found = (re.fullmatch(r"slides/(.+)/predicted/(.+)/summary\.csv", f) for f in self.files)
        return [(pair[1], pair[2]) for pair in found if pair]

    def read(self, names: Sequence[str]) -> Iterator[bytes]:
        """The named files, each checked against its digest."""
        with _reading(self.path) as archive:
            for name in names:
                content = _member(archive, name)
                if hashlib.sha256(content).hexdigest() != self.files[name]:
                    raise ValueError(f"{name} does not match its digest")
                yield content

    def unpack(self, names: Sequence[str], targets: Sequence[StrPath]) -> None:
        for content, target in zip(self.read(names), targets, strict=True):
            write_bytes(target, content)


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > LARGEST_MEMBER:
        raise ValueError(f"{name} unpacks to over {LARGEST_MEMBER >> 20} MiB")
    return archive.read(name)


@contextmanager
def _reading(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except FileNotFoundError:
        raise InputError(
            f"{path}: there is no such file in {Path.cwd()}. Check the path."
        ) from None
    except (zipfile.BadZipFile, zlib.error, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: this is not a whole bagbench archive ({error}). Give the zip file as the "
            "`export` or `leaderboard` target wrote it."
        ) from error
