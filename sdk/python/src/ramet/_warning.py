"""Passes a reply's warning on to the program."""

import inspect
import warnings

import httpx

from ramet.errors import RametWarning


def pass_on(response: httpx.Response) -> None:
    """Warns in the name of the nearest caller outside this package, so that filters and reports have its line."""
    if text := response.headers.get("Ramet-Warning"):
        level, frame = 1, inspect.currentframe()
        while frame and frame.f_globals.get("__name__", "").startswith("ramet._"):
            level, frame = level + 1, frame.f_back
        warnings.warn(text, RametWarning, stacklevel=level)
