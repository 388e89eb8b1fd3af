"""Which pixels of a slide's overview are stained, and which are pen."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_DARKEST = 50  # of 255; noise makes a black border look saturated
_FAINTEST = 4.0  # saturation against the glass, of 255
_COMMON = 0.02  # the share of a slide that must have a colour for that to be its glass
_BIN = 4  # levels of brightness that count as one


def above(picture: Image.Image, saturation: float) -> NDArray[np.bool_]:
    """The pixels whose saturation is above a fixed threshold, which is CLAM's rule."""
    hsv = np.asarray(picture.convert("HSV"))
    return np.asarray((hsv[..., 1] > saturation) & (hsv[..., 2] > _DARKEST))


def against_glass(picture: Image.Image) -> NDArray[np.bool_]:
    """Saturation once the glass has been made white, above what the glass's own noise reaches."""
    pixels = np.asarray(picture, np.float32)
    is_glass = _glass(pixels)
    balanced = pixels / np.median(pixels[is_glass], axis=0) if is_glass.any() else pixels / 255
    brightest = balanced.max(axis=2)
    saturation = 255 * (1 - balanced.min(axis=2) / np.maximum(brightest, 1e-6))
    threshold = (
        max(_FAINTEST, 3 * float(np.median(saturation[is_glass]))) if is_glass.any() else _FAINTEST
    )
    darker = balanced.min(axis=2) < 1  # than the glass, which unscanned white is not
    return np.asarray((saturation > threshold) & darker & (pixels.max(axis=2) > _DARKEST))


def _glass(pixels: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The brightest colour that is common and nearly grey.

    Pure white may be the glass, or what was not scanned. So beside it only a bright colour counts.
    """
    darkest, brightest = pixels.min(axis=2), pixels.max(axis=2)
    white = darkest >= 254
    floor = 228 if white.mean() > _COMMON else 170
    pale = ~white & (brightest >= floor) & (darkest > 0.86 * brightest)
    levels = (pixels.mean(axis=2) // _BIN).astype(int)
    common = np.flatnonzero(np.bincount(levels[pale]) > _COMMON * max(1, (~white).sum()))
    return np.asarray(pale & (abs(levels - common[-1]) <= 1) if len(common) else white)


def ink(picture: Image.Image) -> NDArray[np.bool_]:
    """Green, strong blue and black, which no H&E or DAB has. Red pen cannot be told from blood."""
    hue, saturation, value = np.moveaxis(np.asarray(picture.convert("HSV"), np.float32), 2, 0)
    degrees = hue * 360 / 255
    green = (degrees > 75) & (degrees <= 190) & (saturation > 40)
    blue = (degrees > 190) & (degrees < 245) & (saturation > 140)
    return np.asarray(green | blue | ((value < 90) & (saturation < 80)))
