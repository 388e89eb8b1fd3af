"""The windows of CT, as a config gives them."""

from contextlib import suppress
from typing import Any

WINDOWS = {"lung": (-600, 1500), "soft_tissue": (40, 400), "brain": (40, 80)}  # level and width, HU


def as_windows(value: Any) -> Any:
    """One window or several, as a list of names and of pairs of numbers."""

    def pair(window: Any) -> tuple[float, float] | None:
        with suppress(TypeError, ValueError):
            level, width = map(float, [] if isinstance(window, str) else window)
            return (level, width) if width > 0 else None
        return None

    if value is None:
        return None
    is_list = isinstance(value, list | tuple) and not pair(value)
    windows = [w if str(w) in WINDOWS else pair(w) for w in (value if is_list else [value])]
    if None in windows or not 1 <= len(windows) <= 3:
        raise ValueError(
            f"should be {', '.join(WINDOWS)}, or [level, width] in Hounsfield units with a width "
            "above 0; or a list of up to three of those"
        )
    return windows
