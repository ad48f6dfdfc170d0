"""Runs the checks that Inspect has for any sandbox. They are all imported, and none is expected to fail."""

from contextlib import asynccontextmanager

import pytest
from inspect_ai.util._sandbox import self_check
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from ramet import Ramet
from ramet.inspect import RametConfig, RametSandbox

pytestmark = pytest.mark.anyio

# Root's files go through the daemon's calls and not through commands, so the checks of files run again as root,
# but for those of other users' rights.
OF_RIGHTS = ("not_allowed", "without_permissions", "as_user")
AS_ROOT = [name for name in self_check.__all__ if "_file" in name and not name.endswith(OF_RIGHTS)]


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@asynccontextmanager
async def started(config):
    environments = await RametSandbox.sample_init("self-check", config, {})
    yield environments["default"]
    await RametSandbox.sample_cleanup("self-check", config, environments, False)


@pytest.fixture(scope="module")
def with_a_user():
    with Ramet() as ramet, ramet.spawn().releasing() as branch:
        # The checks give adduser 10 seconds. At fixed addresses, an emulator translates each program only once.
        line = "sysctl kernel.randomize_va_space=0 && adduser --comment '' --disabled-password agent"
        result = ramet.run(branch, line)
        assert result.exit_code == 0, result.stderr
        yield result.commit_id


@pytest.fixture(scope="module")
async def sandbox_env(with_a_user):
    """Is not root's, since three checks need a user whom a file's mode stops."""
    async with started(RametConfig(commit=with_a_user, user="agent", release=True)) as environment:
        yield environment


@pytest.fixture(scope="module")
async def roots_env(with_a_user):
    async with started(RametConfig(commit=with_a_user, release=True)) as environment:
        yield environment


@pytest.mark.parametrize("name", AS_ROOT)
async def test_files_as_root(roots_env, name):
    await getattr(self_check, name)(roots_env)
