"""A DICOM slide is a series of files, any one of which opens it. A folder may hold several."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from bagbench.cohorts.files import id_of
from bagbench.cohorts.inventory import Source

_WHOLE_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"


def find_series(files: Sequence[Source]) -> Iterator[tuple[str, Source]]:
    """Each slide's id and first file.

    A slide that has its folder to itself is named after that. Otherwise a series of one file is
    named after the file, and the others by their container's identifier, or else by their UID.
    """
    folders: dict[Path, dict[str, list[tuple[Source, str]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for file in files:
        series, container, kind = _identify(file.path)
        if kind in ("", _WHOLE_SLIDE):  # and no annotation or report that lies beside it
            folders[Path(file.path).absolute().parent][series].append((file, container))
    for folder, found in folders.items():
        if len(found.keys() - {""}) < 2:
            yield id_of(folder.name), found[max(found)][0][0]
            continue
        yield from ((id_of(file.path), file) for file, _ in found.pop("", []))  # damaged ones
        containers = [members[0][1] for members in found.values()]
        for series, ((file, container), *others) in found.items():
            unique = container if containers.count(container) == 1 else ""
            yield (unique or series) if others else id_of(file.path), file


def _identify(path: str) -> tuple[str, ...]:
    """The file's identifiers. They are empty if it is damaged, which the slide's job reports."""
    from pydicom import dcmread
    from pydicom.errors import BytesLengthException, InvalidDicomError

    tags = ["SeriesInstanceUID", "ContainerIdentifier", "SOPClassUID"]
    try:
        header = dcmread(path, stop_before_pixels=True, specific_tags=tags)
        return tuple(str(header.get(tag, "")) for tag in tags)
    except (InvalidDicomError, BytesLengthException, OSError, EOFError, ValueError):
        return "", "", ""
