"""What a task says about its machines."""

import json
import os
import re
from pathlib import Path

import yaml  # type: ignore[import-untyped]
from pydantic import BaseModel, Field, field_validator, model_validator
from typing_extensions import Self

from ramet.options import EgressOptions, ShapeOptions

# A string of these forms names a commit, because no tag can have them.
_COMMIT = re.compile(r"[0-9a-f]{12,}|.+[~^]\d*|.+@\{.+\}")


class RametConfig(BaseModel, frozen=True, extra="forbid"):
    """The machine that each sample gets. Inspect writes all of this in the eval's log."""

    image: str | None = None
    """A stored image, an OCI reference or a tag."""
    commit: str | None = None
    """Any ref, to fork in place of an image."""
    shape: ShapeOptions | None = None
    network: EgressOptions | None = None
    env: dict[str, str] = {}
    labels: dict[str, str] = {}
    user: str | None = None
    """Who runs commands, reads and writes, unless the call names another. By default the image's user."""
    cwd: str | None = None
    """Where relative paths start. By default where that user's commands do."""
    idle_ms: int = Field(default=30 * 60_000, ge=0)
    """How long an unused machine stays awake, as it would after its eval was killed. Zero is for ever."""
    expire_ms: int = Field(default=0, ge=0)
    """How long after the sample's start its branch is released. Zero is never."""
    release: bool = False
    """Whether a sample's end releases its branch, and so gives up its steps."""

    @field_validator("network")
    @classmethod
    def _allow_means_allowlist(cls, network: EgressOptions | None) -> EgressOptions | None:
        return {"mode": "allowlist", **network} if network and "allow" in network else network

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if self.commit == "":
            raise ValueError("the commit is empty: check the call that should have given it")
        if self.commit and self.image:
            raise ValueError("a machine cannot start from both an image and a commit: give one")
        if self.commit and self.shape:
            raise ValueError("a commit has its own shape: tag it, and give the tag as the image")
        return self

    def __hash__(self) -> int:
        """Makes the config hashable in spite of its dicts, because Inspect keeps configs in sets."""
        return hash(json.dumps(self.model_dump(), sort_keys=True))


def parse(config: BaseModel | str | None) -> RametConfig:
    """Reads a task's config, which may also be a YAML file, an image or a commit."""
    match config:
        case None:
            return RametConfig()
        case RametConfig():
            return config
        case str() if config.endswith((".yaml", ".yml", ".json")):
            return RametConfig.model_validate(yaml.safe_load(Path(config).read_bytes()) or {})
        # Inspect turns a name into a path if the task's folder has a file of that name.
        case str() if os.path.isabs(config):
            raise ValueError(
                f"{config} is a local path, and no YAML file: store an image with `ramet image load`, "
                "and name it with RametConfig(image=...)"
            )
        case str():
            return RametConfig(commit=config) if _COMMIT.fullmatch(config) else RametConfig(image=config)
    raise TypeError(f"want a RametConfig or a string, not {type(config).__name__}")
