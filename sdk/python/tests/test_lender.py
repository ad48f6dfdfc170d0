"""Holds the lender to the cases that every SDK shares. In those, each character of a text is one byte."""

import os
import stat
from pathlib import Path

import pytest
import yaml

from ramet._lender import FolderRequest, Lender

SUITE = yaml.safe_load((Path(__file__).parents[2] / "conformance/lending.yaml").read_text())
SPARSE_BYTES = 1 << 20


def raw(text):
    return text.encode("latin-1")


def local(text):
    return Path(os.fsdecode(raw(text)))


def put(tree):
    for path, description in tree.items():
        if description.startswith("symlink "):
            local(path).symlink_to(local(description.removeprefix("symlink ")))
            continue
        mode, kind, *content = description.split(" ", 2)
        if kind == "folder":
            local(path).mkdir(exist_ok=True)
        else:
            local(path).write_bytes(raw(content[0]))
        local(path).chmod(int(mode, 8))


def describe(path):
    info = path.lstat()
    if path.is_symlink():
        return "symlink " + os.readlink(bytes(path)).decode("latin-1")
    mode = f"{stat.S_IMODE(info.st_mode):o}"
    if path.is_dir():
        return f"{mode} folder"
    if info.st_size - info.st_blocks * 512 >= SPARSE_BYTES:
        return f"{mode} sparse file"
    return f"{mode} file " + path.read_bytes().decode("latin-1")


def stamp_of(path):
    *_, answer = Lender(".", writable=False).serve(FolderRequest(op="list", path=raw(os.path.dirname(path))))
    return next(entry.stamp for entry in answer.entries if entry.name == raw(os.path.basename(path)))


def native(fields):
    """Gives a case's fields the types that they have in a message."""
    converters = {"name": raw, "path": raw, "target": raw, "mode": lambda octal: int(octal, 8)}
    return {name: converters[name](value) if name in converters else value for name, value in fields.items()}


def ask(lender, step, stamps):
    fields = native({name: step[name] for name in ("op", "path", "target", "mode", "size", "digest") if name in step})
    paths = [raw(path) for path in step.get("paths", [])]
    return lender.serve(FolderRequest(**fields, paths=paths, stamp=stamps.get(step.get("stamp_of"), "")))


def holds(got, want):
    return all(getattr(got, name) == value for name, value in native(want).items())


@pytest.fixture
def in_tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(SUITE["tree"])
    old_umask = os.umask(0o022)
    yield
    os.umask(old_umask)


@pytest.mark.parametrize("case", SUITE["cases"], ids=lambda case: case["name"])
def test_shared_case(case, in_tree):
    tree = dict(SUITE["tree"])
    stamps = {path: stamp_of(path) for path in tree}
    summaries = set()
    lender = Lender(case.get("folder", "lent"), writable=not case.get("read_only"))
    for step in case["steps"]:
        if "put" in step:
            put(step["put"])
            tree |= step["put"]
            continue
        if "piece" in step:
            lender.add_piece(step["piece"]["offset"].to_bytes(8, "big", signed=True) + raw(step["piece"]["data"]))
            continue
        *pieces, answer = ask(lender, step, stamps)
        assert ((answer.reason or "other") if answer.failure else None) == step.get("fails"), (step, answer)
        assert [[int.from_bytes(piece[:8], "big"), len(piece) - 8] for piece in pieces] == step.get("pieces", []), step
        assert holds(answer, step.get("answer", {})), (step, answer)
        if "names" in step:
            assert sorted(entry.name for entry in answer.entries) == [raw(name) for name in step["names"]], step
        if "entry" in step:
            assert any(holds(entry, step["entry"]) for entry in answer.entries), (step, answer)
        if "summary" in step:
            assert ("seen" if answer.digest in summaries else "new") == step["summary"], step
            summaries.add(answer.digest)
    lender.close()
    want = {path: description for path, description in (tree | case.get("changes", {})).items() if description}
    found = [Path(folder, name) for folder, folders, files in os.walk(".") for name in folders + files]
    assert {bytes(path).decode("latin-1"): describe(path) for path in found} == want


def test_a_request_that_starts_after_the_end_changes_nothing(tmp_path):
    """A cancelled task closes the lender, while a thread may be about to serve its last request."""
    lender = Lender(str(tmp_path), writable=True)
    replies = lender.serve(FolderRequest(op="stage", path=b"new"))
    lender.close()
    assert next(replies).failure
    assert not list(tmp_path.iterdir())
