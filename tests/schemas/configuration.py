"""Checks the JSON Schema that `$MODALGATE schema` prints. The argument names one of the checks."""

import json
import os
import re
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

from jsonschema import Draft7Validator

ROOT = Path(__file__).resolve().parents[2]
SCHEMA = json.loads(subprocess.check_output([os.environ["MODALGATE"], "schema"]))
AGENT = 'agents.desk.url = "http://127.0.0.1:8001"\n'


def schemas(schema, place=""):
    """Yields a schema and all those within it, each with the key that it is about."""
    yield place, schema
    if "$ref" in schema:
        yield from schemas(SCHEMA["definitions"][schema["$ref"].removeprefix("#/definitions/")], place)
    for key, inner in schema.get("properties", {}).items():
        yield from schemas(inner, f"{place}.{key}")
    choices = [it for keyword in ("allOf", "anyOf", "oneOf") for it in schema.get(keyword, [])]
    for inner in [*choices, schema.get("items"), schema.get("additionalProperties")]:
        if isinstance(inner, dict):
            yield from schemas(inner, place)


def errors(configuration):
    found = Draft7Validator(SCHEMA).iter_errors(configuration)
    # One with no agents is an excerpt, which may leave out required keys.
    return [f"{it.json_path}: {it.message}" for it in found if "agents" in configuration or it.validator != "required"]


def valid():
    assert SCHEMA["$schema"] == "http://json-schema.org/draft-07/schema#"
    Draft7Validator.check_schema(SCHEMA)
    for place, schema in schemas(SCHEMA):
        if "default" in schema and not Draft7Validator(SCHEMA).evolve(schema=schema).is_valid(schema["default"]):
            yield f"{place} refuses its own default"


def documented():
    code = re.findall(r"`([^`\n]+)`", (ROOT / "docs/configuration.md").read_text())
    named = set(re.findall(r"\w+", " ".join(code)))
    keys = {f"{place}.{key}": it for place, table in schemas(SCHEMA) for key, it in table.get("properties", {}).items()}
    assert ".experiments.rollout.steps" in keys
    values = {f"{place} = {it['const']}": it for place, it in schemas(SCHEMA) if "const" in it}
    for place, schema in (keys | values).items():
        if not re.fullmatch(r".+\.", schema.get("description", "")):
            yield f"{place} needs a doc comment of one line"
    for place in keys:
        if place.rpartition(".")[2] not in named:
            yield f"{place} is not in docs/configuration.md"


def examples():
    files = []
    for folder, inner, names in os.walk(ROOT):
        inner[:] = [it for it in inner if it not in ("target", "node_modules") and not it.startswith(".")]
        files += [Path(folder, it) for it in names if it == "modalgate.toml"]
    found = [(file, tomllib.loads(file.read_text())) for file in files]
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for block in re.findall(r"```toml[^\n]*\n(.*?)```", page.read_text(), re.DOTALL):
            configuration = tomllib.loads(textwrap.dedent(block))
            # The others are test cases, tasks, or a few keys that are shown without their table.
            if configuration.keys() & SCHEMA["properties"].keys():
                found.append((page, configuration))
    assert files and len(found) > len(files) + 20, "the examples were not found"
    for file, configuration in found:
        yield from (f"{file.relative_to(ROOT)}: {error}" for error in errors(configuration))


def mistakes():
    for template, right, wrong in [
        ('{} = "127.0.0.1:8080"', "listen", "lisen"),
        ('agents.desk.{} = "redact"', "policy", "polcy"),
        ('guards = [{{ policy = "redact", {} = true }}]', "capture", "captur"),
        ('admin.token = {{ {} = "TOKEN" }}', "env", "environment"),
        ('agents.desk.transcoders.{} = "image"', "image", "picture"),
        ("agents.other = {{ {} }}", 'url = "http://127.0.0.1:8002"', ""),
        ("limits.parts = {}", "10", '"ten"'),
        ("agents.desk.capture = {}", "true", '"yes"'),
        ("agents.desk.timeout = {}", '"30s"', "30"),
        ("limits.body = {}", '"1MiB"', "true"),
        ("admin.token = {}", '{ file = "token" }', '"written-out"'),
        ('public_url = "{}"', "https://agents.example.com", "agents.example.com"),
        ('agents.desk.protocol = "{}"', "0.3", "0.4"),
        ('transcoders.scans.kind = "{}"', "ocr", "tesseract"),
        ('groups.all = {{ agents = ["desk"], order = "{}" }}', "least-busy", "random"),
        ('guards = [{{ policy = "redact", on = ["{}"] }}]', "reply", "route"),
    ]:
        yield from errors(tomllib.loads(AGENT + template.format(right)))
        if not errors(tomllib.loads(AGENT + template.format(wrong))):
            yield f"the schema accepts {template.format(wrong)}"


if __name__ == "__main__":
    check = {it.__name__: it for it in (valid, documented, examples, mistakes)}[sys.argv[1]]
    sys.exit("\n".join(check()) or None)
