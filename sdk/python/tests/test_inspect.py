"""What the Inspect provider does without a daemon. The tests in e2e run it on VMs."""

import subprocess
import sys

import pytest

from ramet.inspect import RametConfig
from ramet.inspect._config import parse


def test_the_sdk_does_not_need_inspect():
    program = "import ramet, sys; assert not {'inspect_ai', 'pydantic'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("text", "field"),
    [(name, "image") for name in ("default", "app:v2", "cafe")]
    + [(ref, "commit") for ref in ("0123456789ab", "dev~2", "dev^")],
)
def test_a_string_is_an_image_or_a_commit(text, field):
    assert parse(text) == RametConfig(**{field: text})


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"image": "a", "commit": "b"}, "both"),
        ({"commit": ""}, "empty"),
        ({"commit": "b", "shape": {"vcpu": 2}}, "own shape"),
        ({"shape": {"cpus": 2}}, "cpus"),
        ({"network": {"alow": ["example.com"]}}, "alow"),
        ({"network": {"allow": "example.com"}}, "allow"),
        ({"expire_ms": -1}, "expire_ms"),
    ],
)
def test_a_wrong_config_is_refused(fields, complaint):
    with pytest.raises(ValueError, match=complaint):
        RametConfig(**fields)


def test_a_local_path_is_not_pulled(tmp_path):
    with pytest.raises(ValueError, match="ramet image load"):
        parse(str(tmp_path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_file_is_read_as_windows_saves_it(tmp_path, encoding):
    path = tmp_path / "ramet.yaml"
    path.write_text("# Zoë's task\nimage: app\n", encoding=encoding, newline="\r\n")
    assert parse(str(path)) == RametConfig(image="app")


def test_equal_configs_are_one_in_a_set():
    configs = {RametConfig(env={"A": "1", "B": "2"}), RametConfig(env={"B": "2", "A": "1"}), RametConfig()}
    assert len(configs) == 2
