"""Holds the package to the files that it must agree with."""

import inspect
import re
import runpy
from datetime import datetime
from pathlib import Path
from typing import get_args, get_type_hints

import msgspec
import pytest
import yaml

import ramet
from ramet import errors, models

PROJECT = Path(__file__).resolve().parents[1]
ROOT = PROJECT.parents[1]
REQUEST_PARTS = ("Policies", "HostSettings", "OrgSettings", "RegistryAuth", "Subscription", "TerminalSize")
LENDER_PARTS = ("FolderAnswer", "FolderEntry", "IgnoreFile")


def test_the_generated_files_are_fresh(tmp_path):
    runpy.run_path(str(PROJECT / "generate.py"))["generate"](tmp_path)
    package = PROJECT / "src/ramet"
    names = {path.relative_to(tmp_path) for path in tmp_path.rglob("*.py")}
    names |= {path.relative_to(package) for path in package.glob("_sync/*.py")}
    for name in names:
        assert (package / name).read_text() == (tmp_path / name).read_text(), f"{name} is stale: run `make generate`"


def test_each_code_has_a_class():
    codes = re.findall(r'Code\w+ +Code = "(\w+)"', (ROOT / "api/errors.go").read_text())
    assert sorted(codes) == sorted(kind.code for kind in ramet.RametError.__subclasses__())
    unknown = errors.from_code("newer", "why")
    assert (type(unknown), unknown.code) == (ramet.RametError, "newer")


def test_models_have_the_fields_of_their_schemas():
    schemas = yaml.safe_load((ROOT / "api/openapi.yaml").read_text())["components"]["schemas"]
    for name, schema in schemas.items():
        if name.endswith(("Request", "List", "Payload")) or name in REQUEST_PARTS + LENDER_PARTS:
            continue
        fields = msgspec.structs.fields(getattr(models, {"Branch": "BranchInfo", "Error": "Failure"}.get(name, name)))
        assert {f.encode_name for f in fields} == set(schema["properties"]), name
        assert {f.encode_name for f in fields if f.required} == set(schema.get("required", [])), name


def test_a_field_that_is_left_out_is_zero_unless_zero_is_a_value():
    common = {"seq": 1, "type": "", "org": "", "branch": "", "state": "", "commit_id": ""}
    event = msgspec.convert({**common, "time": "2026-01-02T03:04:05Z"}, models.Event)
    assert (event.name, event.output_seq, event.exit_code) == ("", 0, None)
    assert (models.Egress().allow, models.Shape().gpu) == ([], False)


def test_the_generated_structs_have_their_hand_written_methods():
    assert isinstance(models.Failure(code="not_found", message="why").exception(), errors.NotFound)
    key = models.Key(id="k-1", org="", name="", access="", secret="hush", created_at=datetime.now())
    assert "k-1" in repr(key) and "hush" not in repr(key)
    required = {f.name: [] for f in msgspec.structs.fields(ramet.Branch) if f.required}
    assert hash(ramet.Branch(**required | {"id": "br-1"})) == hash("br-1")


@pytest.mark.parametrize("prefix", ["", "Async"])
def test_calls_take_what_the_scenarios_list(prefix):
    calls = yaml.safe_load((ROOT / "sdk/conformance/scenarios.yaml").read_text())["calls"]
    owners = [getattr(ramet, prefix + name) for name in ("Ramet", "Execution", "Watcher")]
    for call in calls.keys() - {"connect", "leave", "talk", "take", "follow", "join"}:
        method = next(getattr(owner, call) for owner in owners if hasattr(owner, call))
        positional, keywords = [], set()
        for name, parameter in inspect.signature(method).parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                keywords.update(get_type_hints(get_args(parameter.annotation)[0]))
            elif parameter.kind is parameter.KEYWORD_ONLY:
                keywords.add(name.rstrip("_"))
            else:
                positional.append(name)
        arguments, _, options = calls[call].partition("/")
        assert positional[1:] == arguments.split(), call
        assert keywords >= set(options.split()), call
