"""Writes the package's generated files. `make generate` runs this, and a test fails if a file is stale.

    _replies.py  the structs that replies are decoded into, from api/openapi.yaml
    _options.py  the keywords that calls take, from the same file
    _sync/       the blocking client, from the asynchronous client in _async/

datamodel-code-generator writes the first two. The functions here only adapt the schemas for it.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import unasync
import yaml

PROJECT = Path(__file__).resolve().parent
PACKAGE = PROJECT / "src/ramet"
OPENAPI = PROJECT.parents[1] / "api/openapi.yaml"

REF_PREFIX = "#/components/schemas/"

# These schemas' own names are taken by the client's classes.
REPLY_NAMES = {"Branch": "BranchInfo", "Error": "Failure"}
REPLY_FIELD_NAMES = {"BranchInfo.sandbox": "sandbox_id"}
# These hand-written classes in _behaviour.py give methods to the structs that derive from them.
REPLY_BASES = {"Branch": "HashedById", "Error": "Raisable"}

ZERO_VALUES = {"string": "", "integer": 0, "number": 0.0, "boolean": False, "array": [], "object": {}}

# The body FooRequest of an operation gets the TypedDict FooOptions, with the body's optional fields.
# This table has the TypedDicts that differ from that rule: the name, the body, and the fields left out.
COMMAND = {"command", "argv", "shell"}
NOT_INTERACTIVE = COMMAND | {"stdin", "terminal"}
NOT_FOR_TRIALS = NOT_INTERACTIVE | {"rollback_on_failure"}
SPECIAL_OPTIONS = {
    "ActOptions": ("DesktopRequest", set()),
    "BranchOptions": ("RestoreRequest", {"hibernate"}),
    "CheckOptions": ("DryRunRequest", NOT_FOR_TRIALS | {"metadata", "trace"}),
    "DryRunOptions": ("DryRunRequest", NOT_FOR_TRIALS),
    "ExecOptions": ("ExecRequest", COMMAND),
    "ForkOptions": ("ForkRequest", {"count"}),
    "OrgEgress": ("Egress", set()),
    "OrgSettings": ("OrgSettings", set()),
    "Policies": ("Policies", set()),
    "RunOptions": ("ExecRequest", NOT_INTERACTIVE),
    "SyncOptions": ("SyncRequest", {"outer_ignores"}),
    "TrialOptions": ("ExecRequest", NOT_FOR_TRIALS),
}
# The methods for these bodies use CheckOptions and OrgSettings.
BODIES_WITHOUT_OPTIONS = {"BisectRequest", "OrgRequest", "SaveVolumeRequest", "VolumeMount"}
# OpenAPI lists every message of a call that lends a folder among that call's replies. These two are the calls'
# requests, which take no idempotency key, and _lender.py has its own structs for the other two.
LENDING_REQUESTS = {"BuildRequest", "SyncRequest"}
LENDER_MESSAGES = {"FolderRequest", "FolderAnswer"}
IDEMPOTENCY_KEY = {
    "type": "string",
    "description": "Lets a program that starts again repeat the change, which takes effect once.",
}

SYNC_NAMES = {
    "_on_asyncio": "_on_threads",
    "AbstractAsyncContextManager": "AbstractContextManager",
    "aclose": "close",
    "aclosing": "closing",
    "aiter_bytes": "iter_bytes",
    "aread": "read",
}


def names_in(node: object) -> set[str]:
    """Returns the names of the schemas that a part of the OpenAPI file refers to directly."""
    return set(re.findall(re.escape(REF_PREFIX) + r"(\w+)", json.dumps(node)))


def with_references(names: set[str], schemas: dict) -> set[str]:
    """Returns the given schemas' names, with those of all the schemas that they reach."""
    reached = names | names_in([schemas[name] for name in names])
    return names if reached == names else with_references(reached, schemas)


def reference(name: str) -> dict:
    return {"$ref": REF_PREFIX + name}


def or_null(*choices: dict) -> dict:
    return {"anyOf": [*choices, {"type": "null"}]}


def split_null(field: dict) -> tuple[dict, bool]:
    """Returns a field's bare type without null, and whether the field may be null.

    Enums and limits are dropped, because a newer daemon may have more values.
    """
    if "anyOf" in field:
        return split_null(field["anyOf"][0])[0], True
    if "$ref" in field:
        return {"$ref": field["$ref"]}, False
    types = field["type"] if isinstance(field["type"], list) else [field["type"]]
    bare = {"type": types[0]}
    if field.get("contentEncoding") == "base64":
        bare["format"] = "binary"
    elif field.get("format") == "date-time":
        bare["format"] = "date-time"
    for part in ("items", "additionalProperties"):
        if part in field:
            bare[part] = split_null(field[part])[0]
    return bare, "null" in types


def described(schema: dict, source: dict) -> dict:
    """Returns a schema with the description that its source has, if any."""
    return schema | {"description": source["description"]} if "description" in source else schema


def reply_field(field: dict, required: bool) -> dict:
    """Adapts a reply's field. The daemon leaves an optional field out when it is zero, so zero is its default."""
    bare, nullable = split_null(field)
    if required:
        return or_null(bare) if nullable else bare
    if "$ref" in bare or "format" in bare or field.get("x-absent-is-not-zero"):
        return or_null(bare) | {"default": None}
    return bare | {"default": ZERO_VALUES[bare["type"]]}


def reply_schemas(spec: dict) -> dict:
    schemas = spec["components"]["schemas"]
    replies = [operation.get("responses") for path in spec["paths"].values() for operation in path.values()]
    # Notice comes over a WebSocket, which OpenAPI cannot describe as a reply.
    names = with_references(names_in(replies) - LENDING_REQUESTS - LENDER_MESSAGES | {"Notice"}, schemas)
    adapted = {}
    for name in sorted(names):
        # A call that lists returns the items themselves.
        if name.endswith("List"):
            continue
        schema = schemas[name]
        required = schema.get("required", [])
        properties = schema["properties"]
        fields = {key: described(reply_field(field, key in required), field) for key, field in properties.items()}
        # A field that is not called required would get msgspec's UnsetType, even beside a default.
        adapted[name] = described({"type": "object", "properties": fields, "required": list(fields)}, schema)
        base = "HidesSecret" if "secret" in fields else REPLY_BASES.get(name)
        if base:
            adapted[name]["customBasePath"] = f"ramet._behaviour.{base}"
    return adapted


def option_field(field: dict, replies: dict) -> dict:
    """Adapts a request's optional field. None leaves it out, and what a reply gave may be passed back."""
    bare, _ = split_null(field)
    choices = [bare]
    name = bare.get("$ref", "").removeprefix(REF_PREFIX)
    if name == "Point":
        integer = {"type": "integer"}
        choices = [{"type": "array", "items": integer}, {"type": "object", "additionalProperties": integer}]
    elif name in replies:
        choices = [reference(name + "Options")]
    if name in replies:
        choices.append({"type": "string", "customTypePath": f"ramet._replies.{name}"})
    return described(or_null(*choices), field)


def option_schemas(spec: dict, replies: dict) -> dict:
    schemas = spec["components"]["schemas"]
    bodies = names_in([operation.get("requestBody") for path in spec["paths"].values() for operation in path.values()])
    ordinary = (bodies | LENDING_REQUESTS) - BODIES_WITHOUT_OPTIONS - {body for body, _ in SPECIAL_OPTIONS.values()}
    wanted = {body.removesuffix("Request") + "Options": (body, set()) for body in ordinary} | SPECIAL_OPTIONS

    change = {"idempotency_key": option_field(IDEMPOTENCY_KEY, replies)}
    adapted = {"Change": {"type": "object", "properties": change}}
    for name, (body, left_out) in sorted(wanted.items()):
        # A method takes the required fields as arguments of their own.
        skipped = left_out | set(schemas[body].get("required", []))
        properties = schemas[body]["properties"]
        fields = {key: option_field(field, replies) for key, field in properties.items() if key not in skipped}
        if body in LENDING_REQUESTS:
            adapted[name] = {"type": "object", "properties": fields}
        elif fields:
            adapted[name] = {"type": "object", "allOf": [reference("Change")], "properties": fields}
    # A race's commands share the race's idempotency key.
    adapted["RacerOptions"] = {"type": "object", "properties": adapted["TrialOptions"]["properties"]}

    # A nested object, such as a shape, is a TypedDict too.
    while names_in(adapted) - adapted.keys():
        name = min(names_in(adapted) - adapted.keys())
        schema = schemas.get(name) or schemas[name.removesuffix("Options")]
        fields = {key: described(split_null(field)[0], field) for key, field in schema["properties"].items()}
        adapted[name] = {"type": "object", "properties": fields, "required": schema.get("required", [])}
    return adapted


def write_models(path: Path, summary: str, schemas: dict, *flags: str) -> None:
    """Runs datamodel-code-generator on some schemas, and lists the classes that it wrote in __all__."""
    document = {"openapi": "3.1.0", "components": {"schemas": schemas}}
    header = f'# Code generated by generate.py from api/openapi.yaml. DO NOT EDIT.\n"""{summary}"""\n'
    command = [
        sys.executable,
        "-m",
        "datamodel_code_generator",
        "--input-file-type=openapi",
        "--target-python-version=3.10",
        "--formatters=builtin",
        "--disable-future-imports",
        "--use-schema-description",
        "--use-field-description",
        "--use-single-line-docstring",
        "--strict-nullable",
        f"--custom-file-header={header}",
        *flags,
    ]
    source = subprocess.run(command, input=json.dumps(document), stdout=subprocess.PIPE, text=True, check=True).stdout
    # The generator drops the default None of a field that it renames, such as "pass".
    source = re.sub(r"(\| None = field\(name=[^,)]+)\)", r"\1, default=None)", source)
    classes = sorted(re.findall(r"^class (\w+)", source, re.MULTILINE))
    path.write_text(f"{source}\n\n__all__ = {classes}\n")


def write_sync_client(target: Path) -> None:
    source = PACKAGE / "_async"
    files = sorted(source.glob("*.py"))
    classes = {f"Async{name}": name for path in files for name in re.findall(r"\bAsync([A-Z]\w*)", path.read_text())}
    for old in target.glob("*.py"):
        old.unlink()
    unasync.unasync_files([str(path) for path in files], [unasync.Rule(str(source), str(target), SYNC_NAMES | classes)])
    for path in target.glob("*.py"):
        path.write_text(f"# Code generated by generate.py from _async/{path.name}. DO NOT EDIT.\n{path.read_text()}")


def generate(package: Path) -> None:
    """Writes the generated files into a folder that stands for src/ramet."""
    spec = yaml.safe_load(OPENAPI.read_text())
    replies = reply_schemas(spec)
    write_models(
        package / "_replies.py",
        "The daemon's replies. Import them from ramet.models.",
        replies,
        "--output-model-type=msgspec.Struct",
        "--output-datetime-class=datetime",
        "--no-use-annotated",
        "--use-default",
        f"--model-name-map={json.dumps(REPLY_NAMES)}",
        f"--aliases={json.dumps(REPLY_FIELD_NAMES)}",
        f"--extra-template-data={json.dumps({'#all#': {'base_class_kwargs': {'frozen': True, 'kw_only': True}}})}",
    )
    write_models(
        package / "_options.py",
        "The keywords that calls take. Import them from ramet.options.",
        option_schemas(spec, replies),
        "--output-model-type=typing.TypedDict",
        "--use-total-false-for-typed-dict",
        "--use-generic-container-types",
        # Before Python 3.12, pydantic reads only this TypedDict.
        '--import-overrides={"TypedDict": "typing_extensions"}',
    )
    write_sync_client(package / "_sync")

    written = [package / "_replies.py", package / "_options.py", package / "_sync"]
    for command in (["check", "--select=I,RUF022,SIM117,UP028", "--fix", "--unsafe-fixes"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--quiet", "--config", PROJECT / "pyproject.toml", *written]
        subprocess.run(ruff, check=True)


if __name__ == "__main__":
    generate(PACKAGE)
