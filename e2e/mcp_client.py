"""Uses `ramet mcp` through the official client. The program is the first argument."""

import asyncio
import os
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def use(session):
    async def attempt(tool, **arguments):
        return (await session.call_tool(tool, arguments)).model_dump(by_alias=True)

    async def call(tool, **arguments):
        result = await attempt(tool, **arguments)
        assert not result["isError"], result
        return result["structuredContent"]

    async def printed(command, **arguments):
        return (await call("run", command=command, **arguments))["output"]

    await session.initialize()
    tools = {tool.name for tool in (await session.list_tools()).tools}
    assert {"run", "read_file", "write_file", "fork", "history", "undo"} <= tools

    await call("write_file", path="/srv/a b", content="é\n")
    assert await call("read_file", path="/srv/a b") == {"content": "é\n"}
    ran = await call("run", command="rm '/srv/a b'; echo gone >&2; exit 3")
    assert (ran["output"], ran["exit_code"]) == ("gone\n", 3)
    missing = await attempt("read_file", path="/srv/a b")
    assert missing["isError"] and "not_found" in missing["content"][0]["text"]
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

    assert (await call("switch", branch=fork["branch"]))["current"]
    await call("release", branch=fork["branch"])
    assert (await call("spawn"))["current"]
    assert len((await call("list_branches"))["items"]) == 3


async def main():
    server = StdioServerParameters(command=sys.argv[1], args=["mcp"], env=dict(os.environ))
    async with stdio_client(server) as (read, write), ClientSession(read, write) as session:
        await use(session)


asyncio.run(main())
