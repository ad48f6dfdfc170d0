"""The concurrency primitives of AsyncRamet. The generated blocking client imports the same names from _on_threads."""

import asyncio
import inspect
from asyncio import Lock, shield, sleep, to_thread
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

__all__ = ["Lock", "Outcome", "every", "settle", "shield", "sleep", "to_thread"]

T = TypeVar("T")
Outcome = Awaitable[T]


async def settle(result: object) -> None:
    """Waits for what a user's callback returned, so that the callback may be a coroutine function."""
    if inspect.isawaitable(result):
        await result


@contextmanager
def every(seconds: float, action: Callable[[], Awaitable[None]]) -> Iterator[None]:
    """Runs an action at an interval, in the background, until the block ends."""

    async def repeat() -> None:
        while True:
            await sleep(seconds)
            await action()

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
