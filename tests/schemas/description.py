"""A client of the admin API that holds each request and response to the OpenAPI description."""

import copy
import http.client
import json
from urllib.parse import urlencode, urlsplit

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match


def fetch(url, method="GET", body=None, headers=None):
    """Returns the response and its text. A body that is not bytes is sent as JSON."""
    if body is not None and not isinstance(body, bytes):
        body, headers = json.dumps(body), {"Content-Type": "application/json", **(headers or {})}
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=120)
    try:
        connection.request(method, parts._replace(scheme="", netloc="").geturl(), body, headers or {})
        response = connection.getresponse()
        return response, response.read().decode()
    finally:
        connection.close()


def objects(value, place="#"):
    """Yields each schema in a document that lists properties, with its place."""
    if isinstance(value, dict) and "properties" in value:
        yield place, value
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from objects(inner, f"{place}/{key}")


class Api:
    def __init__(self, url, description, token):
        self.url, self.token = url, token
        # The published objects are open, so that clients survive new fields. Here a new field is a failure.
        self.description = copy.deepcopy(description)
        for _, schema in objects(self.description):
            schema.setdefault("additionalProperties", False)
        self.validator = Draft202012Validator(self.description, format_checker=Draft202012Validator.FORMAT_CHECKER)
        self.operations = {
            operation["operationId"]: (method.upper(), path, operation)
            for path, methods in self.description["paths"].items()
            for method, operation in methods.items()
        }
        self.succeeded, self.seen_fields, self.sent_parameters = set(), set(), set()

    def call(self, operation_id, name="", *, body=None, status=200, token=None, headers=None, **query):
        """Returns the body of a response that has this status and is as described."""
        method, path, operation = self.operations[operation_id]
        url = f"{self.url}{path.format(name=name)}?{urlencode(query)}"
        headers = {"Authorization": f"Bearer {token or self.token}", **(headers or {})}
        response, text = fetch(url, method, body, headers)
        what = f"{method} {url} gave {response.status}"
        assert response.status == status, f"{what}, not {status}: {text}"
        assert str(status) in operation["responses"], f"{what}, which is not described"

        if status == 200:
            self.succeeded.add(operation_id)
            self.sent_parameters.update((operation_id, key) for key in query)
            if isinstance(body, dict):
                self.check(body, operation["requestBody"]["content"]["application/json"]["schema"], f"{what}: request")

        described = self.resolve(operation["responses"][str(status)])
        for header, it in described.get("headers", {}).items():
            self.check(response.headers[header], it["schema"], f"{what}: {header}")
        media_type = response.headers.get_content_type()
        assert media_type in described["content"], f"{what} as {media_type}, which is not described"
        schema = described["content"][media_type]["schema"]
        if media_type == "application/x-ndjson":
            return [self.check(json.loads(line), schema, what) for line in text.splitlines()]
        return self.check(json.loads(text) if media_type == "application/json" else text, schema, what)

    def resolve(self, item):
        if "$ref" not in item:
            return item
        _, components, kind, name = item["$ref"].split("/")
        return self.description[components][kind][name]

    def errors(self, value, schema):
        return list(self.validator.evolve(schema=schema).iter_errors(value))

    def check(self, value, schema, what):
        error = best_match(self.errors(value, schema))
        assert error is None, f"{what}: at {error.json_path}: {error.message}"
        self.note_fields(value, schema)
        return value

    def note_fields(self, value, schema):
        schema = self.resolve(schema)
        for choice in schema.get("oneOf", []):
            if not self.errors(value, choice):
                self.note_fields(value, choice)
        if isinstance(value, list):
            for item in value:
                self.note_fields(item, schema.get("items", {}))
        elif isinstance(value, dict):
            for key, item in value.items():
                self.seen_fields.add((id(schema), key))
                inner = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
                if isinstance(inner, dict):
                    self.note_fields(item, inner)

    def assert_all_was_used(self):
        """Fails on whatever is described and never came up, since it may not exist."""
        unused = self.operations.keys() - self.succeeded
        assert not unused, f"these operations never succeeded: {sorted(unused)}"
        parameters = {
            (operation_id, parameter["name"])
            for operation_id, (_, _, operation) in self.operations.items()
            for parameter in map(self.resolve, operation.get("parameters", []))
            if parameter["in"] == "query"
        }
        differing = parameters ^ self.sent_parameters
        assert not differing, f"these parameters are only described, or only sent: {sorted(differing)}"
        unseen = [
            f"{place}/properties/{key}"
            for place, schema in objects(self.description)
            for key in schema["properties"]
            if (id(schema), key) not in self.seen_fields
        ]
        assert not unseen, f"these fields never appeared: {unseen}"
