"""Scans: each is encoded whole, and one job then cuts all the bags of a cohort.

So no mask, label or `region` has a part in the costly job.
"""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from bagbench.config.cohorts import VolumesCohort
from bagbench.io.names import encode
from bagbench.plan.cohorts import Cohorts
from bagbench.plan.resources import Estimate
from bagbench.plan.wildcards import Row, planned
from bagbench.runtime.settings import Settings

if TYPE_CHECKING:
    from bagbench.cohorts.scans.cohort import Scans

_SLICES_PER_SECOND = {True: 50, False: 5}  # cautious guesses, by whether the job has a GPU


class ScanJobs:
    def __init__(self, cohorts: Cohorts, weights_for: Callable[[str], Settings], gpu: bool) -> None:
        self._cohorts, self._weights_for, self._gpu = cohorts, weights_for, gpu
        self.cohorts = cohorts.of_kind(VolumesCohort)

    # The settings of each rule's jobs

    def encode_scan(self, cohort: str, slide: str) -> Settings:
        settings, (values, hints, files) = self.cohorts[cohort], self._reading(cohort, slide)
        return Settings(
            1,
            values | {"is_stated": bool(settings.modality)},
            hints | {"precision": self._cohorts.study.encoder_of(settings).precision},
            files,
            upstream=[self._weights_for(cohort)],
            encodes=f"slides/{cohort}/scans/{slide}.parquet",
            keep=settings.stored_bags == "keep",
        )

    def draw_scan(self, cohort: str, slide: str) -> Settings:
        scans, (values, hints, files) = _of(self._cohorts, cohort), self._reading(cohort, slide)
        marks = scans.marks.get(name := unquote(slide))
        fault = scans.faults.get(name, "")
        values |= {"labels": marks.labels if marks and not fault else [], "fault": fault}
        values["lesion_values"] = self.cohorts[cohort].lesion_values
        mask = marks.source if marks and marks.checksum and not fault else None
        if marks and mask and mask.member:
            values["mask_checksum"] = marks.checksum
        elif mask:
            files.append(mask.path)
        return Settings(1, values, hints | {"mask": mask and [mask.path, mask.member]}, files)

    def cut_scans(self, cohort: str) -> Settings:
        scans = _of(self._cohorts, cohort)
        slices = {name: s.slices for name, s in scans.found.items() if name not in scans.faults}
        values = {"slices": slices, "faults": scans.faults, "region": self.cohorts[cohort].region}
        return Settings(1, values)

    def label_slices(self, cohort: str) -> Settings:
        scans = _of(self._cohorts, cohort)
        labels = {name: m.labels for name, m in scans.marks.items() if name not in scans.faults}
        return Settings(1, {"labels": labels, "region": self.cohorts[cohort].region})

    # What their lists of inputs range over

    def encoded(self, cohort: str) -> list[Row]:
        faults = _of(self._cohorts, cohort).faults
        return [row for row in self.drawn(cohort) if unquote(row["slide"]) not in faults]

    def drawn(self, cohort: str) -> list[Row]:
        """The scans whose headers are sound. None, in a cohort of another source."""
        if (owner := self._cohorts.owner(cohort)) not in self.cohorts:
            return []
        found = _of(self._cohorts, owner).found
        return [{"owner": owner, "slide": encode(s)} for s in found if not found[s].fault]

    # What they ask a cluster for

    def encoding(self, cohort: str, slide: str) -> Estimate:
        return _encoding(_of(self._cohorts, cohort).found[unquote(slide)].slices, self._gpu)

    def _reading(self, cohort: str, slide: str) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
        """Values, hints and files. A zip may hold many scans, so its members count by checksum."""
        scans = _of(self._cohorts, cohort)
        scan = planned(scans.found, unquote(slide), "scan")
        loose = [file.path for own in scan.files for file in own if not file.member]
        values = {
            "scan": unquote(slide),
            "slicing": asdict(scans.slicing),
            "checksums": [
                s for s, own in zip(scan.states, scan.files, strict=True) if own[0].member
            ],
        }
        return values, {"files": [[[f.path, f.member] for f in own] for own in scan.files]}, loose


def describe_scans(cohorts: Cohorts, name: str) -> Iterator[str]:
    """What `check` says of a cohort's files."""
    scans, cohort = _of(cohorts, name), cohorts.of_kind(VolumesCohort)[name]
    encoder = cohorts.study.encoder_of(cohort)
    counts = [scan.slices for s, scan in scans.found.items() if s not in scans.faults] or [0]
    series = sum(scan.modality is not None for scan in scans.found.values())
    yield (
        f"{len(scans.found)} scans, {series} of them DICOM series, have {min(counts)} to "
        f"{max(counts)} slices. {len(scans.marks)} have masks or slice labels."
    )
    if cohort.region:
        yield f"Each run of {cohort.region} slices is a bag, and stays with its scan's patient."
    yield (
        f"They go to {encoder.name}, with weights from {encoder.weights or 'its hub'}, as "
        f"{scans.slicing}."
    )
    yield from (f"{scan} is bad: {fault}" for scan, fault in scans.faults.items())
    on_gpu, on_core = (_encoding(sum(counts), gpu).seconds / 3600 for gpu in (True, False))
    yield (
        f"Cost: {sum(counts):,} slices to encode, in a guessed {on_gpu:,.1f} GPU-hours or "
        f"{on_core:,.1f} core-hours."
    )


def _encoding(slices: int, gpu: bool) -> Estimate:
    return Estimate(3000, slices / _SLICES_PER_SECOND[gpu])


def _of(cohorts: Cohorts, name: str) -> "Scans":
    scans = cohorts.inventory(name).scans
    assert scans is not None
    return scans
