"""Joins the Python SDK to the conformance runner, as README.md describes. --async picks AsyncRamet."""

import asyncio
import base64
import inspect
import json
import keyword
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

import ramet

ASYNC = "--async" in sys.argv
GREETING_BYTES = 4
# These are the results that steps have saved, by name.
saved: dict[str, Any] = {}


async def settle(value: Any) -> Any:
    """Awaits what AsyncRamet returns, and passes on what Ramet returns."""
    return await value if inspect.isawaitable(value) else value


async def connect(_: None, silence_ms: int = 30_000, patience_ms: int = 30_000, **settings: Any) -> Any:
    client = ramet.AsyncRamet if ASYNC else ramet.Ramet
    return client(silence=silence_ms / 1000, patience=patience_ms / 1000, **settings)


async def leave(_: Any, branch: Any, release: bool = False) -> None:
    block = branch.releasing() if release else branch
    if ASYNC:
        async with block as entered:
            assert entered is branch
    else:
        with block as entered:
            assert entered is branch


async def talk(tunnel: Any, data: bytes | None = None) -> bytes:
    if data is not None:
        await settle(tunnel.write(data))
        await settle(tunnel.close_write())
    answer = b""
    while data is not None or len(answer) < GREETING_BYTES:
        chunk = await settle(tunnel.read(1))
        if not chunk:
            break
        answer += chunk
    await settle(tunnel.close())
    return answer


async def take(items: Any, count: int | None = None) -> list[Any]:
    taken: list[Any] = []
    while len(taken) != count:
        item = await anext(items, None) if ASYNC else next(items, None)
        if item is None:
            break
        taken.append(item)
    return taken


async def follow(execution: Any, count: int) -> asyncio.Future[list[str]]:
    loop = asyncio.get_running_loop()
    begun = asyncio.Semaphore(0)
    threads = ThreadPoolExecutor(count)

    async def step(pieces: Any) -> Any:
        return await (anext(pieces, None) if ASYNC else loop.run_in_executor(threads, next, pieces, None))

    async def read() -> str:
        pieces = execution.text()
        stdout = ""
        try:
            piece = await step(pieces)
        finally:
            begun.release()
        while piece:
            stream, text = piece
            if stream == "stdout":
                stdout += text
            piece = await step(pieces)
        return stdout

    streams = asyncio.gather(*(read() for _ in range(count)))
    for _ in range(count):
        await begun.acquire()
    return streams


async def join(streams: asyncio.Future[list[str]]) -> list[str]:
    return sorted(set(await streams))


DRIVER_CALLS: dict[str, Callable[..., Any]] = {
    call.__name__: call for call in (connect, leave, talk, take, follow, join)
}


def from_runner(fields: dict[str, Any]) -> Any:
    """Turns a JSON object from the runner into the value that the SDK takes."""
    if "$bytes" in fields:
        return base64.b64decode(fields["$bytes"])
    if "$at" in fields:
        return ramet.At(fields["$at"])
    if "$ref" in fields:
        value: Any = saved
        for step in fields["$ref"]:
            value = value[step] if isinstance(value, dict | list) else getattr(value, step)
        return value
    return fields


def to_runner(value: Any) -> Any:
    """Turns a value that the SDK returned into what the runner takes as JSON."""
    match value:
        case ramet.Execution() | ramet.AsyncExecution():
            return to_runner(value.info)
        case msgspec.Struct():
            texts = ("stdout", "stderr") if isinstance(value, ramet.Result) else ()
            return {name.rstrip("_"): to_runner(getattr(value, name)) for name in value.__struct_fields__ + texts}
        case list():
            return [to_runner(item) for item in value]
    return value


async def answer(request: dict[str, Any]) -> dict[str, Any]:
    target = saved.get(request["on"])
    call = request["call"]
    args = request["args"]
    options = {f"{name}_" if keyword.iskeyword(name) else name: value for name, value in request["options"].items()}
    progress: list[Any] = []
    if options.get("on_progress"):
        options["on_progress"] = lambda message: progress.append(to_runner(message))
    try:
        if call in DRIVER_CALLS:
            value = await DRIVER_CALLS[call](target, *args, **options)
        else:
            value = await settle(getattr(target, call)(*args, **options))
            if isinstance(value, Iterator | AsyncIterator) and call != "watch":
                value = await take(value)
    except ramet.RametError as error:
        if type(error).code != error.code:
            sys.exit(f"{error!r} is not of the class for {error.code}")
        return {"error": {"code": error.code, "message": error.message, "commit": error.commit}, "progress": progress}
    saved[request.get("save", "")] = value
    return {"value": to_runner(value), "progress": progress}


async def main() -> None:
    while True:
        line = await asyncio.to_thread(sys.stdin.readline)
        if not line:
            return
        reply = await answer(json.loads(line, object_hook=from_runner))
        print(msgspec.json.encode(reply, enc_hook=lambda _: None).decode(), flush=True)


asyncio.run(main())
