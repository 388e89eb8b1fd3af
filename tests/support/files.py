"""Small files as other programs write them."""

import json
from pathlib import Path

import h5py
import numpy as np
import tifffile

from bagbench import read_bags
from bagbench.cohorts.truth import read_patch_labels

OUT = Path("results/t/slides/c")
GLASS, TISSUE = (244, 244, 244), (200, 120, 180)


def grid(count, step, corner=0):
    return np.stack(np.meshgrid(range(count), range(count)), axis=-1).reshape(-1, 2) * step + corner


def square(low, high):
    return [[low, low], [high, low], [high, high], [low, high], [low, low]]


def write_h5(name, coords, key="features", on_file=None, on_coords=None):
    with h5py.File(f"in/{name}.h5", "w") as file:
        file[key], file["coords"] = np.ones((len(coords), 4), np.float32), coords
        file.attrs.update(on_file or {})
        file["coords"].attrs.update(on_coords or {})


def write_qupath(path, *geometries):
    about = {"objectType": "annotation", "classification": {"name": "Tumor"}}
    features = [
        {"geometry": {"type": k, "coordinates": c}, "properties": about} for k, c in geometries
    ]
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def painted(side, *boxes, glass=GLASS):
    """Each box is a colour, and its left, top, right and bottom."""
    pixels = np.full((side, side, 3), glass, np.uint8)
    for colour, left, top, right, bottom in boxes:
        pixels[top:bottom, left:right] = colour
    return pixels


def write_tiff(name, pixels, mpp=(1, 1), **options):
    scale = (
        {"resolution": (1e4 / mpp[0], 1e4 / mpp[1]), "resolutionunit": "centimeter"} if mpp else {}
    )
    options = {"tile": (128, 128), "compression": "zlib", "metadata": None, **scale, **options}
    tifffile.imwrite(f"in/{name}.tif", pixels, **options)


def write_leica(name, pixels, corner):
    """A slide of 0.5 µm/px, of which only `pixels` were scanned, from (corner, corner)."""
    side, nm = len(pixels), 500
    size = f'sizeX="{side}" sizeY="{side}"'
    whole, view, offset = (nm * length for length in (2 * (side + corner), side, corner))
    description = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="{whole}" sizeY="{whole}"><barcode>eA==</barcode><image>'
        f'<creationDate>2020</creationDate><device model="m" version="1"/><pixels {size}>'
        f'<dimension {size} r="0" ifd="0"/></pixels>'
        f'<view sizeX="{view}" sizeY="{view}" offsetX="{offset}" offsetY="{offset}"/><scanSettings>'
        "<objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>"
        "<numericalAperture>0.4</numericalAperture><illuminationSource>brightfield</illuminationSource>"
        "</illuminationSettings></scanSettings></image></collection></scn>"
    )
    write_tiff(name, pixels, (0.5, 0.5), description=description)
    Path(f"in/{name}.tif").rename(f"in/{name}.scn")


def bag(name):
    return read_bags(OUT / f"bags/{name}.parquet")


def tumour_at(name):
    labels = read_patch_labels(OUT, name)["label"].to_numpy(bool)
    return sorted(map(tuple, bag(name).positions[labels].tolist()))
