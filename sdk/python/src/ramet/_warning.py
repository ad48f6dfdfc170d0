"""Passes a reply's warning on to the program."""

import inspect
import warnings

import httpx

from ramet.errors import RametWarning


def emit_warning(response: httpx.Response) -> None:
    """Emits the response's warning, if it has one.

    The warning is attributed to the nearest caller outside this package, so that filters and reports see that line.
    """
    text = response.headers.get("Ramet-Warning")
    if not text:
        return
    level = 1
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("ramet._"):
        level += 1
        frame = frame.f_back
    warnings.warn(text, RametWarning, stacklevel=level)
