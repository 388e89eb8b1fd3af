"""A scan's voxels and where they lie in the patient, whichever format they come from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import PurePath
from typing import Any

import numpy as np
from nibabel import orientations
from numpy.typing import NDArray

from bagbench.io.errors import InputError
from bagbench.io.sources import Source
from bagbench.wsi.faults import BadSlideError, system_faults

Array = NDArray[Any]

MAX_VOXELS, MAX_SIDE = 512 * 512 * 2048, 4096

# Towards what the slices, their rows and their columns run, so that each is as radiologists see it.
_AXES = {"axial": "SPL", "coronal": "AIL", "sagittal": "RIP"}


class LocaliserError(BadSlideError):
    def __init__(self, how: str = "it is a single slice, or marked as one") -> None:
        super().__init__(f"it seems to be a localiser, and no volume: {how}. Leave it out.")


@dataclass(frozen=True)
class Scan:
    """Its header. The voxels are read only when they are asked for."""

    shape: tuple[int, ...]  # as stored: planes, rows and columns
    affine: Array  # (4, 4) from those indices to mm towards the right, the front and the head
    planes: Callable[[], Iterator[tuple[int, Array]]]  # each one's index and scaled values
    modality: str | None = None  # ct or mri, where the file says
    remarks: Sequence[str] = ()

    def __post_init__(self) -> None:
        if min(self.shape) < 2:
            raise LocaliserError
        if max(self.shape) > MAX_SIDE or np.prod(self.shape) > MAX_VOXELS:
            raise BadSlideError(
                f"it is too large: {_by(self.shape[::-1])} voxels, and the limit is "
                f"{MAX_VOXELS:,} in all and {MAX_SIDE:,} a side. Crop or resample it."
            )
        if not np.isfinite(self.affine).all() or np.linalg.matrix_rank(self.affine[:3, :3]) < 3:
            raise BadSlideError("its orientation is damaged. Export it again.")

    def turn(self, plane: str) -> Array:
        """For each stored axis, the axis of the slices that is nearest, and -1 if it is flipped."""
        stored = orientations.io_orientation(self.affine)
        return np.asarray(
            orientations.ornt_transform(stored, orientations.axcodes2ornt(_AXES[plane]))
        )

    def grid(self, plane: str) -> tuple[Array, Array]:
        """The shape and the affine of what `voxels` gives."""
        turn = self.turn(plane)
        shape = np.array(self.shape)[np.argsort(turn[:, 0])]
        return shape, self.affine @ orientations.inv_ornt_aff(turn, self.shape)

    def voxels(
        self, plane: str, convert: Callable[[Array], Array] = np.asarray, kind: type = np.float32
    ) -> Array:
        """(slices, rows, columns). Axes are swapped and flipped, and nothing is resampled."""
        stored: Array = np.empty(self.shape, kind)
        for index, values in self.planes():
            stored[index] = convert(values)
        return np.asarray(orientations.apply_orientation(stored, self.turn(plane)))

    def require_grid(self, other: "Scan", what: str) -> None:
        """Refuse another whose voxels lie half a voxel or more from this one's."""
        (shape, affine), (other_shape, other_affine) = self.grid("axial"), other.grid("axial")
        if (shape != other_shape).any():
            how = f"{_by(other_shape[::-1])} voxels against {_by(shape[::-1])}"
        elif not _coincide(shape, affine, other_affine):
            how = "as many voxels, in another place or direction"
        else:
            return
        raise BadSlideError(f"{what} is on another grid: {how}. Resample it onto the scan's.")


def _coincide(shape: Array, affine: Array, other: Array) -> bool:
    """Viewers stack the slices of a tilted gantry upright, from either end. That is allowed."""
    normal = np.cross(affine[:3, 1], affine[:3, 2])
    normal /= np.linalg.norm(normal)
    step = affine[:3, 0]
    upright = np.sign(step @ normal) * normal
    corners = np.array([(*c, 1) for c in product(*((0, side - 1) for side in shape))]).T
    steps = (step, upright * np.linalg.norm(step), normal * (step @ normal))
    for new_step, end in product(steps, (0, shape[0] - 1)):
        stacked = affine.copy()
        stacked[:3, 0], stacked[:3, 3] = new_step, affine[:3, 3] + end * (step - new_step)
        if np.abs(np.linalg.solve(stacked, other @ corners) - corners).max() < 0.5:
            return True
    return False


def _by(shape: Sequence[int] | Array) -> str:
    return " × ".join(map(str, shape))


def name_of(file: Source) -> str:
    return PurePath(str(file)).name


@contextmanager
def reading(file: Source) -> Iterator[None]:
    """A damaged file can make a library raise anything, in words that may quote its header."""
    try:
        with system_faults(file.path):
            yield
    except (BadSlideError, InputError):
        raise
    except Exception:
        raise BadSlideError(
            f"{name_of(file)} cannot be read: it is cut short or damaged. Copy it again."
        ) from None


def runs_of(scan: str, slices: int, region: int | None) -> dict[str, range]:
    """Each bag's id and slices. A last run of under half a `region` is dropped."""
    if not region:
        return {scan: range(slices)}
    runs = (range(start, min(start + region, slices)) for start in range(0, slices, region))
    return {f"{scan}_s{run.start:04d}": run for run in runs if 2 * len(run) >= region}
