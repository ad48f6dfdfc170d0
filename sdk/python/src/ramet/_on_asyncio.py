"""What the two clients cannot share, for AsyncRamet. _on_threads has the same names."""

import asyncio
from asyncio import Lock, shield, sleep, to_thread
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

__all__ = ["Lock", "Outcome", "every", "shield", "sleep", "to_thread"]

T = TypeVar("T")
Outcome = Awaitable[T]


@contextmanager
def every(seconds: float, action: Callable[[], Awaitable[None]]) -> Iterator[None]:
    async def repeat() -> None:
        while True:
            await sleep(seconds)
            await action()

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
