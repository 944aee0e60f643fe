"""What the API server and the kubelet ask their authorizers, given a method and a URL."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from rbac_repair.model.request import Request

_VERBS = {"POST": "create", "GET": "get", "HEAD": "get", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_NAMESPACE_SUBRESOURCES = ("status", "finalize")
_KUBELET_PATHS = {"logs": "log", **{name: name for name in ("checkpoint", "stats", "metrics", "statusz")}}
_ORIGIN = re.compile(r"[A-Za-z]+://[^/?]*")
_TERM = r"(?:[^\\,]|\\.?)+"
_COMPARISON = r"(.*?)(!=|==|=)((?:[^\\,=]|\\[\\,=])*)"


class Attributes(NamedTuple):
    """A request without its caller. A log has millions, and these are made several times faster."""

    verb: str
    group: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    path: str = ""


def request_of_url(method: str, url: str) -> Request:
    return Request(**attributes_of(method, url)._asdict())


def attributes_of(method: str, url: str) -> Attributes:
    """The request, without a user. `url` is a whole URL, or a path with its query."""
    origin = None if url[:4] == "/api" else _ORIGIN.match(url)
    path, _, query = url[origin.end() if origin else 0 :].partition("?")
    path = (unquote(path) if "%" in path else path) or "/"
    parts = path.strip("/").split("/")
    if parts[0] == "api" and len(parts) > 2:
        return _resource_request(method.upper(), "", parts[2:], query)
    if parts[0] == "apis" and len(parts) > 3:
        return _resource_request(method.upper(), parts[1], parts[3:], query)
    return Attributes(method.lower(), path=path)


def kubelet_request(request: Request, path: str = "") -> Request | None:
    """What a kubelet asks about the API server's client when this request is passed on; None if it is not.

    For nodes/proxy that depends on the rest of the `path`. Without one, the answer is the catch-all nodes/proxy.
    """
    target = (request.group, request.resource, request.subresource)
    if target == ("", "nodes", "proxy"):
        endpoint = (*path.strip("/").split("/"), *[""] * 6)[5]
        return Request(verb=request.verb, resource="nodes", subresource=_KUBELET_PATHS.get(endpoint, "proxy"))
    if target[:2] == ("", "pods") and request.subresource in ("log", "exec", "attach", "portforward"):
        return Request(verb="get" if request.subresource == "log" else "create", resource="nodes", subresource="proxy")
    return None


def _resource_request(method: str, group: str, parts: list[str], query: str) -> Attributes:
    verb, namespace = _VERBS.get(method, ""), ""
    if parts[0] in ("watch", "proxy") and len(parts) > 1:
        verb, parts = parts[0], parts[1:]
    if parts[0] == "namespaces" and len(parts) > 1:
        namespace = parts[1]
        if len(parts) > 2 and parts[2] not in _NAMESPACE_SUBRESOURCES:
            parts = parts[2:]
    resource, name, subresource = (*parts, "", "")[:3]
    if not name and verb == "get":
        verb, name = _listing(query)
    elif not name and verb == "delete":
        verb = "deletecollection"
    subresource = "" if verb == "proxy" else subresource
    return Attributes(verb, group, resource, subresource, namespace, name)


@lru_cache(maxsize=4096)
def _listing(query: str) -> tuple[str, str]:
    """The verb of a nameless GET, and the one name that its field selector asks for."""
    if "watch" not in query and "fieldSelector" not in query and "%" not in query:
        return "list", ""
    # Go passes over a pair with a semicolon in it, and the first of two values counts.
    pairs = "&".join(pair for pair in query.split("&") if ";" not in pair)
    options = dict(reversed(parse_qsl(pairs, keep_blank_values=True)))
    verb = "list" if options.get("watch", "0").lower() in ("0", "false") else "watch"
    readable = all(re.fullmatch(r"[-+]?[0-9]{1,18}", options.get(key, "0")) for key in ("limit", "timeoutSeconds"))
    return verb, _selected_name(options.get("fieldSelector", "")) if readable else ""


def _selected_name(selector: str) -> str:
    names = []
    for term in sorted(re.findall(_TERM, selector)):
        comparison = re.fullmatch(_COMPARISON, term, re.DOTALL) if len(term) < 1000 else None
        if not comparison or "=" in comparison[1]:
            return ""
        if comparison[1] == "metadata.name" and comparison[2] != "!=":
            names.append(re.sub(r"\\(.)", r"\1", comparison[3]))
    name = names[0] if names else ""
    return "" if name in (".", "..") or "/" in name or "%" in name else name
