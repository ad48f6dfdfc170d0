"""Runs evals on Ramet with Inspect's mock model, and looks at what they leave."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import anyio
import pytest
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import list_eval_logs, read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import (
    SandboxEnvironmentSpec,
    SandboxTimeoutError,
    SandboxUserUnsupportedError,
    sandbox,
)

from ramet import At, Ramet, errors
from ramet.inspect import RametConfig, RametSandbox, steps

MODEL = "mockllm/model"
INSPECT = Path(sys.executable).with_name("inspect")


@pytest.fixture
def ramet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Ramet() as client:
        yield client
        for branch in client.list_branches():
            client.release(branch)


def run(task, model=MODEL, **options):
    """Returns the log as it is on the disk."""
    (log,) = eval(task, model=model, log_dir="logs", display="none", **options)
    assert log.status == "success", log.error.traceback
    return read_eval_log(log.location)


def doing(act, config, **sample):
    @solver
    def act_once():
        async def solve(state, generate):
            await act(sandbox())
            return state

        return solve

    return Task([Sample("go", **sample)], solver=act_once(), sandbox=SandboxEnvironmentSpec("ramet", config))


def typing(*lines):
    """Returns a model that gives each line to bash in turn."""

    def answer(messages, *_):
        turn = sum(message.role == "tool" for message in messages)
        if turn < len(lines):
            output = ModelOutput.for_tool_call(MODEL, "bash", {"command": lines[turn]}, tool_call_id=f"call-{turn}")
        else:
            output = ModelOutput.from_content(MODEL, "done")
        output.usage = ModelUsage()  # or the mock would download a tokenizer
        return output

    return get_model(MODEL, custom_outputs=answer)


def test_a_step_is_forked_after_the_eval_and_a_collection(ramet):
    together = anyio.Event()
    arrived = []

    @solver
    def meet():
        async def solve(state, generate):
            await sandbox().write_file("epoch", f"{state.epoch}\n")
            arrived.append(state.epoch)
            if len(arrived) == 2:
                together.set()
            await together.wait()
            return state

        return solve

    model = typing(
        "cat given set-up epoch > disk; echo one > /dev/shm/memory; sleep 1d >/dev/null 2>&1 &",
        "echo two > /dev/shm/memory",
        "rm disk /dev/shm/memory; pkill sleep",
    )
    sample = Sample("go", id="first", files={"given": "a file\n"}, setup="echo $WORD > set-up")
    config = RametConfig(env={"WORD": "a script"}, labels={"team": "red"}, network={"allow": ["example.com"]})
    task = Task(
        [sample],
        name="notes",
        solver=[meet(), use_tools(bash()), generate()],
        sandbox=SandboxEnvironmentSpec("ramet", config),
        epochs=2,
    )
    log = run(task, model)
    assert log.eval.sandbox.config == config
    branches = ramet.list_branches(labels={"inspect.eval": log.eval.eval_id, "team": "red"})
    assert [(b.state, b.network.mode) for b in branches] == [("hibernated", "allowlist")] * 2
    ramet.gc()

    middles = []
    for sample in log.samples:
        taken = steps(sample)
        facts = {"inspect.task": "notes", "inspect.sample": "first", "inspect.epoch": str(sample.epoch)}
        assert [step.commit for step in taken] == [commit.id for commit in ramet.find_commits(facts)]
        actions = [event.action for event in sample.events if event.event == "sandbox"]
        assert [step.action for step in taken] == ["start", *actions]
        calls = {step.tool_call: step.commit for step in taken if step.tool_call}
        assert list(calls) == ["call-0", "call-1", "call-2"]
        middles.append(calls["call-1"])
        with ramet.fork(calls["call-1"]).releasing() as fork:
            seen = ramet.run(fork, "cat disk /dev/shm/memory; pgrep -c sleep").stdout
        assert seen == f"a file\na script\n{sample.epoch}\ntwo\n1\n"
        with pytest.raises(errors.NotFound, match="no such file"):
            ramet.read_file(At(calls["call-2"]), "disk")

    async def carry_on(box):
        assert await box.read_file("/dev/shm/memory") == "two\n"

    (again,) = run(doing(carry_on, middles[0])).samples
    assert ramet.get_branch(steps(again)[0].branch).base == middles[0]

    for branch in ramet.list_branches():
        ramet.release(branch)
    ramet.gc()
    with pytest.raises(errors.NotFound):
        ramet.fork(middles[0])


def test_what_the_self_check_leaves_out(ramet, monkeypatch):
    monkeypatch.setenv("INSPECT_SANDBOX_MAX_EXEC_OUTPUT_SIZE", "1000")

    async def act(box):
        branch = ramet.get_branch(box.as_type(RametSandbox).branch)
        assert branch.expires_at and branch.idle_ms and branch.labels["inspect.sample"] == "two lines"
        assert (await box.connection(user="nobody")).command == f"ramet shell {branch.id} --cwd /srv --user nobody"
        assert (await box.exec(["pwd"], user="nobody")).stdout == "/srv\n"

        await box.write_file("private", "a\r\nb")
        await box.exec(["chmod", "600", "private"])
        assert await box.read_file("private") == "a\r\nb"
        for refused in box.read_file("private", user="nobody"), box.write_file("private", "", user="nobody"):
            with pytest.raises(PermissionError):
                await refused
        with pytest.raises(SandboxUserUnsupportedError):
            await box.read_file("private", user="stranger")

        printed = (await box.exec(["seq", "20000"])).stdout
        assert len(printed) == 1000 and printed.endswith("\n20000\n")
        assert (await box.exec(["true"], input=bytes(3 << 20))).success
        long = await box.exec(["sh", "-c", 'echo $# "$1"; cat', "sh", "it's $x", *["x" * 100_000] * 11], input="rest")
        assert long.stdout == "12 it's $x\nrest"
        assert "nowhere" in (await box.exec(["true"], cwd="nowhere")).stderr
        assert (await box.exec(["no-such-program"])).returncode == 127

        with pytest.raises(SandboxTimeoutError) as timeout:
            await box.exec(["sh", "-c", "echo so far; sleep 1d"], timeout=3)
        assert (timeout.value.reason, timeout.value.truncated_output) == ("command", "so far\n")
        async with anyio.create_task_group() as group:
            group.start_soon(box.exec, ["sleep", "2d"])
            while not (await box.exec(["pgrep", "sleep"])).success:
                pass
            group.cancel_scope.cancel()
        assert not (await box.exec(["pgrep", "sleep"])).success

    config = RametConfig(cwd="/srv", release=True, expire_ms=3_600_000)
    (sample,) = run(doing(act, config, id="two\nlines")).samples
    taken = {step.detail: step for step in steps(sample)}
    assert ramet.resolve(taken["sleep 2d"].commit).commit.signal
    assert ramet.resolve(taken["sh -c 'echo so far; sleep 1d'"].commit).commit.timed_out
    assert ramet.get_branch(taken["pwd"].branch).state == "released"


@pytest.mark.parametrize("delay", [0.02, 0.3])
def test_a_start_that_is_cancelled_leaves_nothing_awake(ramet, delay):
    async def start():
        with anyio.move_on_after(delay):
            environments = await RametSandbox.sample_init("cancelled", None, {})
            await RametSandbox.sample_cleanup("cancelled", None, environments, False)

    anyio.run(start)
    assert {branch.state for branch in ramet.list_branches()} <= {"hibernated"}


def test_the_command_line_is_interrupted_and_cleans_up(ramet):
    Path("ramet.yaml").write_text("labels: {from: a-file}\n")
    Path("task.py").write_text("""
from inspect_ai import Task, task
from inspect_ai.dataset import Sample

@task
def waits():
    return Task([Sample("go", setup="sleep 1d"), Sample("go", setup="sleep 1d")])
""")

    def sleeping():
        return [b for b in ramet.list_branches() if any("exec env" in e.command for e in ramet.list_execs(b))]

    arguments = ["eval", "task.py", "--sandbox", "ramet", "--model", MODEL, "--display", "none", "--log-dir", "logs"]
    # A shell's background job would pass on that it ignores the signal.
    with subprocess.Popen(["env", "--default-signal=INT", INSPECT, *arguments]) as process:
        while len(sleeping()) < 2:
            assert process.poll() is None
            time.sleep(0.2)
        process.send_signal(signal.SIGINT)
    assert read_eval_log(list_eval_logs("logs")[0]).status == "cancelled"
    branches = ramet.list_branches(labels={"from": "a-file"})
    assert [branch.state for branch in branches] == ["hibernated"] * 2
    assert not any(ramet.list_execs(branch, state="running") for branch in branches)

    async def nothing(box):
        pass

    (sample,) = run(doing(nothing, None), sandbox_cleanup=False).samples
    left = steps(sample)[0].branch
    fork = ramet.fork(left)
    assert ramet.get_branch(left).state == "running"
    printed = subprocess.check_output([INSPECT, "sandbox", "cleanup", "ramet"], text=True)
    assert printed == f"{left} hibernated\n"
    assert [ramet.get_branch(branch).state for branch in (left, fork)] == ["hibernated", "running"]
    with pytest.raises(errors.InvalidRequest, match="no sample's"):
        anyio.run(RametSandbox.cli_cleanup, fork.id)
