"""Uses `ramet mcp` through the official client. The program is the first argument."""

import asyncio
import base64
import json
import os
import shlex
import struct
import sys
from pathlib import Path

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

DISPLAY = (Path(__file__).parent / "testdata/display.py").read_text()


async def use(session):
    async def attempt(tool, **arguments):
        return (await session.call_tool(tool, arguments)).model_dump(by_alias=True)

    async def call(tool, **arguments):
        result = await attempt(tool, **arguments)
        assert not result["isError"], result
        return result["structuredContent"]

    async def printed(command, **arguments):
        return (await call("run", command=command, **arguments))["output"]

    async def seen(tool, **arguments):
        result = await attempt(tool, **arguments)
        assert not result["isError"], result
        text, image = result["content"]
        about, png = json.loads(text["text"]), base64.b64decode(image["data"])
        assert (image["type"], image["mimeType"], png[:4]) == ("image", "image/png", b"\x89PNG")
        assert struct.unpack_from(">II", png, 16) == (about["width"], about["height"]) == (320, 200)
        return about["commit"], png

    async def refused(code, tool, **arguments):
        result = await attempt(tool, **arguments)
        assert result["isError"] and code in result["content"][0]["text"], result

    await session.initialize()
    tools = {tool.name for tool in (await session.list_tools()).tools}
    assert {"run", "read_file", "write_file", "fork", "history", "undo"} <= tools

    await call("write_file", path="/srv/a b", content="é\n")
    assert await call("read_file", path="/srv/a b") == {"content": "é\n"}
    ran = await call("run", command="rm '/srv/a b'; echo gone >&2; exit 3")
    assert (ran["output"], ran["exit_code"]) == ("gone\n", 3)
    await refused("not_found", "read_file", path="/srv/a b")
    steps = (await call("history"))["items"]
    assert [step["did"][:5] for step in steps] == ["rm '/", "write", "spawn"]

    undone = await call("undo")
    assert undone["current"] and undone["commit"] == steps[1]["commit"]
    (fork,) = (await call("fork"))["items"]
    assert await printed("cat /srv/*; rm /srv/*", branch=fork["branch"]) == "é\n"
    assert await printed("ls /srv") == "a b\n"
    assert (await attempt("undo", steps=9))["isError"]

    whole = "".join(f"{i}\n" for i in range(1, 20001))
    long = await call("run", command="seq 20000")
    assert len(long["output"]) < 17000 and long["output"].endswith("\n20000\n")
    for name in ("exec_id", "commit"):
        text, offset = whole[: long["next_offset"]], long["next_offset"]
        while offset is not None:
            page = await call("read_output", id=long[name], offset=offset)
            text, offset = text + page["output"], page.get("next_offset")
        assert text == whole

    slow = await call("run", command="sleep 1d", wait_seconds=1)
    assert slow["running"]
    assert (await call("kill", exec_id=slow["exec_id"]))["exit_code"] == 137

    wrote = await call("run", command="echo 1 >/n", trace=True, metadata={"call": "c1"})
    assert [step["commit"] for step in (await call("history", metadata={"call": "c1"}))["items"]] == [wrote["commit"]]
    assert '"/n"' in (await call("read_trace", matching="openat"))["content"]
    assert "rolled back" in (await call("run", command="rm /n; false", rollback_on_failure=True))["notes"][0]
    assert "-1\n+2\n" in (await call("dry_run", command="echo 2 >/n"))["diff"]["content"]
    lost, won = (await call("race", commands=["false", "echo 3 >/n"]))["items"]
    assert won["won"] and "won" not in lost
    assert "-1\n+3\n" in (await call("diff"))["content"]
    assert (await call("read_file", path="/n", commit=wrote["commit"]))["content"] == "1\n"
    assert (await call("list_files", path="/srv", commit=steps[1]["commit"]))["items"][0]["name"] == "a b"
    assert [entry["change"] for entry in (await call("blame", path="/n"))["items"]] == ["changed", "added"]
    assert (await call("bisect", check="grep 1 /n", good=wrote["commit"]))["first_bad"]["commit"] == won["commit"]

    await refused("no_desktop", "desktop_screenshot")
    assert (await call("run", command=shlex.join(["python3", "-Sc", DISPLAY])))["exit_code"] == 0
    first, before = await seen("desktop_screenshot")
    clicked, after = await seen("desktop_click", at=[10, 20], button="right", metadata={"call": "c2"})
    assert after != before
    await seen("desktop_move", at=[0, 0], wait_ms=0)
    await seen("desktop_drag", at=[1, 2], to=[31, 42], wait_ms=0)
    await seen("desktop_scroll", dy=1, wait_ms=0)
    await seen("desktop_type", text="é", wait_ms=0)
    await seen("desktop_key", keys="ctrl+a", wait_ms=0)
    await refused("invalid_request", "desktop_key", keys="Entr")
    await refused("invalid_request", "desktop_click", at=[320, 0])
    log = (await call("read_file", path="/tmp/display.log"))["content"].splitlines()
    assert log[:5] == ["move 10,20", "button 3", "move 0,0", "move 1,2", "button 1"], log
    assert log[-5:] == ["move 31,42", "button 5", "key e9", "key ffe3", "key 61"], log
    (step,) = (await call("history", metadata={"call": "c2"}))["items"]
    assert step["commit"] == clicked and step["screenshot"]
    assert await seen("read_screenshot", commit=first) == (first, before)
    await refused("not_found", "read_screenshot", commit=wrote["commit"])

    assert (await call("switch", branch=fork["branch"]))["current"]
    await call("release", branch=fork["branch"])
    assert (await call("spawn"))["current"]
    assert len((await call("list_branches"))["items"]) == 3


async def main():
    server = StdioServerParameters(command=sys.argv[1], args=["mcp"], env=dict(os.environ))
    async with stdio_client(server) as (read, write), ClientSession(read, write) as session:
        await use(session)


asyncio.run(main())
