"""Taking audit events out of the wrappers and the other shapes that exports give them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

import msgspec

from rbac_repair.model.objects import Obj, dig
from rbac_repair.model.stored import BAD_JSON
from rbac_repair.usage.pure.entry import DECISION, FullEntry
from rbac_repair.usage.pure.json_stream import MARKS

_DEEPEST = 12
_HOLDERS = (str, dict, list)

# Azure's AKSAudit tables have one column for each field.
COLUMNS = {
    "verb": "Verb",
    "stage": "Stage",
    "stageTimestamp": "StageReceivedTime",
    "requestURI": "RequestUri",
    "user": "User",
    "impersonatedUser": "ImpersonatedUser",
    "objectRef": "ObjectRef",
    "responseStatus": "ResponseStatus",
    "annotations": "Annotations",
}
# Google gives the status as gRPC does.
_HTTP_CODES = {0: 200, 3: 400, 5: 404, 6: 409, 7: 403, 10: 409, 16: 401}


def entries_in(value: Any, depth: int = 0) -> Iterator[FullEntry | None]:
    """Each event in a JSON value, under whatever keys, with None for one that is malformed.

    An event is never searched for others: its request body could pose as one.
    """
    if depth > _DEEPEST:
        return
    if isinstance(value, str):
        if (start := value.find("{")) >= 0 and any(mark in value for mark in MARKS):
            parsed = _parsed(value[start:]) or _parsed(value[value.find('{"') :])
            yield from entries_in(parsed, depth + 1) if parsed else [None]
    elif isinstance(value, dict) and (native := _native(value)) is not None:
        # A log store may spread an event's fields over its own record, and keep the event itself as text.
        texts = (each for each in value.values() if isinstance(each, str))
        yield _entry(native) or next((entry for text in texts for entry in entries_in(text, depth + 1)), None)
    elif isinstance(value, list) and value and all(type(each) is int and 0 <= each < 256 for each in value):
        # The journal gives a message that has an unprintable character as a list of its bytes.
        yield from entries_in(bytes(value).decode(errors="replace"), depth + 1)
    elif isinstance(value, list) or _is_table(value):
        for inner in value if isinstance(value, list) else _rows(value):
            yield from entries_in(inner, depth + 1)
    elif isinstance(value, dict):
        yield from _in_members(value, depth)


def _in_members(wrapper: Obj, depth: int) -> Iterator[FullEntry | None]:
    """Collectors often keep one event twice, as text and parsed, so only a further list can add to the best member."""
    members = ((each, list(entries_in(each, depth + 1))) for each in wrapper.values() if isinstance(each, _HOLDERS))
    found = sorted((each for each in members if each[1]), key=lambda each: (-sum(map(bool, each[1])), -len(each[1])))
    if not found:
        return
    (best, entries), *others = found
    yield from entries
    if others and isinstance(best, list):
        seen = set(map(msgspec.json.encode, entries))
        more = (entry for each, entries in others if isinstance(each, list) for entry in entries)
        yield from (entry for entry in more if entry and msgspec.json.encode(entry) not in seen)


def _entry(native: Obj) -> FullEntry | None:
    try:
        # Some pipelines rewrite the status code as text.
        entry = msgspec.convert(native, FullEntry, strict=False)
        # Half of a surrogate pair passes for text until it is written.
        msgspec.json.encode(entry)
    except BAD_JSON:
        return None
    entry.complete_url()
    return entry


def _is_table(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("columns"), list) and isinstance(value.get("rows"), list)


def _rows(table: Obj) -> list[Obj]:
    names = [str(dig(column, "name")) for column in table["columns"]]
    return [dict(zip(names, row, strict=False)) for row in table["rows"] if isinstance(row, list)]


def _native(record: Obj) -> Obj | None:
    if "auditID" in record or ("verb" in record and "user" in record):
        return record
    if "Verb" in record and "RequestUri" in record:
        return _from_columns(record)
    payload = record.get("protoPayload") or record.get("protopayload_auditlog")
    if isinstance(payload, dict) and payload.get("serviceName", "k8s.io") == "k8s.io":
        return _from_google(record, payload)
    return None


def _parsed(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except BAD_JSON:
        return None


def _from_columns(row: Mapping[str, Any]) -> Obj:
    """The `az` command and CSV give a nested column as JSON text, and an empty one as "None"."""
    cells = {key: row[column] for key, column in COLUMNS.items() if row.get(column) not in (None, "", "None")}
    return {key: _parsed(cell) if isinstance(cell, str) and cell[0] == "{" else cell for key, cell in cells.items()}


def _from_google(record: Obj, payload: Obj) -> Obj:
    """A Cloud Audit Logs entry. It has no groups and no query, and gives the impersonated user as the authority."""
    checks = payload.get("authorizationInfo")
    check = checks[0] if isinstance(checks, list) and checks else None
    method, name = payload.get("methodName"), payload.get("resourceName") or dig(check, "resource")
    if not isinstance(method, str) or not isinstance(name, str):
        return {}
    verb, code = method.rpartition(".")[2], dig(payload, "status", "code") or 0
    message = dig(payload, "response", "message") if code else ""
    decision = dig(record, "labels", DECISION) or ("allow" if dig(check, "granted") is True else "")
    impersonated = dig(payload, "authenticationInfo", "authoritySelector")
    started = dig(record, "operation", "first") and not dig(record, "operation", "last")
    return {
        "verb": verb,
        "stage": "ResponseStarted" if started else "ResponseComplete",
        "stageTimestamp": record.get("timestamp"),
        "requestURI": _google_path(method, name, verb),
        "user": {"username": dig(payload, "authenticationInfo", "principalEmail") or ""},
        "impersonatedUser": {"username": impersonated} if impersonated else None,
        "responseStatus": {
            "code": _HTTP_CODES.get(code, 500) if isinstance(code, int) else 500,
            "message": message or dig(payload, "status", "message") or "",
        },
        "annotations": {DECISION: decision or ("forbid" if check and code == 7 else "")},
    }


def _google_path(method: str, name: str, verb: str) -> str:
    """The URL behind a name such as core/v1/namespaces/web/pods/db/exec."""
    parts = name.strip("/").split("/")
    if method == f"io.k8s.{verb}" or len(parts) < 3:
        return quote(f"/{name.removeprefix('/')}", errors="replace")
    # The name of what is created comes from the body. The method says which part is the resource.
    if verb == "create" and len(parts) > 3 and method.endswith(f".{parts[1]}.{parts[-2]}.create"):
        parts = [*parts[:2], "namespaces"] if parts[-2] == "namespaces" else parts[:-1]
    return quote("/".join(["/api", *parts[1:]] if parts[0] == "core" else ["/apis", *parts]), errors="replace")
