"""This module calls the operations of an OpenAPI document over HTTP, with keys from the environment."""

import base64
import json
import os
import re
import ssl
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic_core import to_jsonable_python

from proctor import InputError
from proctor.apps.planning.connections.remote_tool import RemoteTool, ToolError, remote_tool
from proctor.apps.planning.tools.catalogue import tools_in
from proctor.apps.planning.tools.openapi import Location, Operation, is_openapi, operations
from proctor.apps.planning.tools.tool_files import read_tool_file
from proctor.extend import did_you_mean, require, without_secrets
from proctor.extend.plans import NoEffect

TIMEOUT_SECONDS = 120.0
_REQUEST_TIMEOUT = 408
Parts = dict[str, dict[str, Any]]
"""This maps each part of a request, such as `query` or `header`, to its values by name."""


def openapi_tools(
    document: str | Path | Mapping[str, Any],
    base_url: str | None = None,
    keys: Mapping[str, str] | None = None,
) -> dict[str, RemoteTool]:
    """Return a tool for each operation of an OpenAPI document. `base_url` replaces the document's server.

    `keys` maps the name of a security scheme to the environment variable that holds its key. The default is
    `PROCTOR_KEY_TITLE_SCHEME`, so that a document can never name a variable that holds some other secret.
    """
    require("planning", "calling an HTTP API", "httpx")
    source = "the OpenAPI document" if isinstance(document, Mapping) else str(document)
    content = document if isinstance(document, Mapping) else read_tool_file(Path(document))
    if not is_openapi(content):
        raise InputError(f"{source}: is not an OpenAPI document, as it has no 'openapi' or 'swagger'")
    api = _Api(content, keys or {}, source)
    listed = {each.entry["name"].strip(): each for each in operations(content, source)}
    found = {}
    for name, tool in tools_in([each.entry for each in listed.values()], source).items():
        server = (base_url or listed[name].server).rstrip("/")
        if not re.match(r"https?://", server):
            raise InputError(f"{source}: names no server with a whole address; give --base-url (base_url=)")
        send = partial(api.call, listed[name], server)
        found[name] = remote_tool(tool, listed[name].entry, without_secrets(server), send)
    return found


class _Api:
    def __init__(self, document: Mapping[str, Any], keys: Mapping[str, str], source: str) -> None:
        self.schemes = (
            document.get("components", {}).get("securitySchemes") or document.get("securityDefinitions") or {}
        )
        if unknown := sorted(keys.keys() - self.schemes.keys()):
            raise InputError(
                f"{source}: has no security scheme '{unknown[0]}'; {did_you_mean(unknown[0], self.schemes)}"
            )
        title = document.get("info", {}).get("title", "")
        self.variables = {
            name: re.sub(r"[^A-Z\d]+", "_", f"PROCTOR_KEY_{title}_{name}".upper()) for name in self.schemes
        }
        self.variables |= keys

    @cached_property
    def _certificates(self) -> ssl.SSLContext:
        import httpx

        return httpx.create_ssl_context()

    async def call(self, operation: Operation, server: str, arguments: dict[str, Any]) -> Any:
        """Make one call. A redirect is not followed, since it could take the key to another host."""
        import httpx

        parts = _parts(operation, to_jsonable_python(arguments))
        secrets = self._authorise(operation, parts)
        path = re.sub(r"\{([^{}]+)\}", lambda match: _path_segment(parts["path"], match[1]), operation.path)
        if parts["cookie"]:
            parts["header"]["Cookie"] = "; ".join(
                f"{key}={quote(value)}" for key, value in parts["cookie"].items()
            )
        body = next(iter(parts["body"].values()), parts["field"] or None)
        options: dict[str, Any] = {
            "params": parts["query"],
            "headers": parts["header"],
            "data" if operation.is_form else "json": body,
        }
        try:
            async with httpx.AsyncClient(timeout=TIMEOUT_SECONDS, verify=self._certificates) as client:
                response = await client.request(operation.method, f"{server}/{path.lstrip('/')}", **options)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.LocalProtocolError, UnicodeError) as error:
            raise NoEffect(f"nothing was sent to {without_secrets(server)}: {type(error).__name__}") from None
        except httpx.HTTPError as error:
            raise ToolError(f"the connection was lost: {type(error).__name__}") from None
        if response.is_success:
            return (
                response.json()
                if "json" in response.headers.get("content-type", "") and response.content
                else response.text or None
            )
        text = response.text
        for secret in secrets:
            text = text.replace(secret, "...").replace(quote(secret, safe=""), "...")
        was_refused = response.is_client_error and response.status_code != _REQUEST_TIMEOUT
        raise (NoEffect if was_refused else ToolError)(
            f"HTTP {response.status_code}: {' '.join(text.split()):.500}"
        )

    def _authorise(self, operation: Operation, parts: Parts) -> list[str]:
        """Add the keys of the first set of schemes that has them all, and return those keys."""
        usable = [
            names
            for names in operation.security
            if all(os.environ.get(self.variables.get(name, "")) for name in names)
        ]
        if operation.security and not usable:
            wanted = " and ".join(self.variables.get(name, name) for name in operation.security[0])
            raise NoEffect(
                f"it needs a key: set the environment variable {wanted}, or name another with --key"
            )
        secrets = []
        for name in next(filter(None, usable), ()):
            scheme = self.schemes[name]
            secrets.append(key := os.environ[self.variables[name]].strip())
            if scheme.get("type") == "apiKey":
                parts[scheme["in"]][scheme["name"]] = key
            elif "basic" in (scheme.get("type"), str(scheme.get("scheme")).lower()):
                secrets.append(base64.b64encode(key.encode()).decode())
                parts["header"]["Authorization"] = f"Basic {secrets[-1]}"
            else:
                parts["header"]["Authorization"] = f"Bearer {key}"
        return secrets


def _parts(operation: Operation, arguments: Mapping[str, Any]) -> Parts:
    parts: Parts = {name: {} for name in ("path", "query", "header", "cookie", "field", "body")}
    for key, value in arguments.items():
        location = operation.locations[key]
        if location.part in ("field", "body"):
            parts[location.part][location.name] = value
        elif isinstance(value, Mapping) and location.part == "query":
            parts["query"] |= {
                f"{location.name}[{name}]" if location.is_deep else name: _text(each)
                for name, each in value.items()
            }
        elif value is not None:
            parts[location.part][location.name] = _serialised(value, location)
    return parts


def _serialised(value: Any, location: Location) -> str | list[str]:
    if not isinstance(value, list):
        return _text(value)
    return (
        list(map(_text, value)) if location.delimiter is None else location.delimiter.join(map(_text, value))
    )


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _path_segment(values: Mapping[str, Any], name: str) -> str:
    """Quote a value so that it stays one segment of the path, and so cannot reach another operation."""
    if values.get(name, "") in ("", ".", ".."):
        raise NoEffect(f"the argument '{name}' cannot be {values.get(name, '')!r}")
    return quote(values[name], safe=",")
