"""Audit events of our own making, and the shapes that exports give them."""

import csv
import io
import json
from datetime import datetime, timedelta, timezone

import yaml

from rbac_repair.rbac.evaluation.urls import request_of_url
from rbac_repair.usage.pure.tally import Selection
from rbac_repair.usage.reader import LogReader

DECISION = "authorization.k8s.io/decision"
APP = "system:serviceaccount:web:app"


def event(user, verb, uri, *, code=403, decision="forbid", message="", groups=None, **fields):
    url = request_of_url("GET", uri)
    target = {"resource": url.resource, "apiGroup": url.group, "subresource": url.subresource}
    target |= {"namespace": url.namespace, "name": url.name}
    if groups is None:
        groups = ["system:authenticated"]
        if user.startswith("system:serviceaccount:"):
            groups[:0] = ["system:serviceaccounts", f"system:serviceaccounts:{user.split(':')[2]}"]
        elif user.startswith("system:node:"):
            groups[:0] = ["system:nodes"]
    failure = {"status": "Failure", "message": message} if code >= 400 else {}
    return {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "auditID": "5f0c6f0e",
        "stage": "ResponseComplete",
        "requestURI": uri,
        "verb": verb,
        "user": {"username": user, "groups": groups},
        **({"objectRef": {key: value for key, value in target.items() if value}} if url.resource else {}),
        "responseStatus": {"metadata": {}, **failure, "code": code},
        **fields,
        **({"annotations": {DECISION: decision}} if decision else {}),
    }


def allowed(user, verb, uri, **fields):
    return event(user, verb, uri, **{"code": 200, "decision": "allow", **fields})


def hours_ago(hours):
    return f"{datetime.now(timezone.utc).replace(microsecond=0) - timedelta(hours=hours):%Y-%m-%dT%H:%M:%S.%fZ}"


def ticks(start=25, end=0, like=None):
    """An event every ten minutes, between so many hours ago, which shows that the server was logging."""
    like = like or allowed("timer", "get", "/healthz", groups=["system:masters"])
    return [{**like, "stageTimestamp": hours_ago(step / 6)} for step in range(round(start * 6), round(end * 6) - 1, -1)]


def heartbeat(lease, **fields):
    uri = f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{lease}"
    return allowed("system:apiserver", "update", uri, groups=["system:masters"], **fields)


def line(value):
    return json.dumps(value, separators=(",", ":"))


def lines(values):
    return "".join(f"{line(value)}\n" for value in values)


def write_log(folder, events, name="audit.log"):
    (folder / name).write_text(lines(events))
    return folder / name


def backfill(plane, *users):
    """A stand-in for the day before the lab started, in which the `users` asked what they have asked since.

    It is a rotated copy of the lab's audit log. Returns both files.
    """
    again = [{**each, "stageTimestamp": hours_ago(25)} for user in users for each in plane.events_since(0, user)]
    return [write_log(plane.folder, [*again, *ticks()], "audit.log.1"), plane.audit_log]


def read(path, workers=1, **selection):
    """The events, and how many lines were skipped."""
    log = LogReader(Selection(**selection), workers=workers).read([path])
    return log.events, sum(finding.details.get("lines", 0) for finding in log.findings)


def google(native):
    """As Cloud Audit Logs has it: no groups, no query, and the name of what is created."""
    url, verb = request_of_url("GET", native["requestURI"]), native["verb"]
    name = native["requestURI"].partition("?")[0].replace("/api/", "core/").replace("/apis/", "").lstrip("/")
    group = ".".join(reversed(url.group.removesuffix(".k8s.io").split("."))) or "core"
    method = ".".join(filter(None, ["io.k8s", *([group, "v1"] if url.resource else []), url.resource, url.subresource]))
    denied = native["annotations"][DECISION] == "forbid"
    identity = {"principalEmail": native["user"]["username"]}
    if "impersonatedUser" in native:
        identity["authoritySelector"] = native["impersonatedUser"]["username"]
    payload = {
        "@type": "type.googleapis.com/google.cloud.audit.AuditLog",
        "authenticationInfo": identity,
        "authorizationInfo": [
            {"permission": f"{method}.{verb}", "resource": name, **({} if denied else {"granted": True})}
        ],
        "methodName": f"{method}.{verb}",
        "resourceName": f"{name}/fresh" if verb == "create" and not url.name else name,
        "serviceName": "k8s.io",
        "status": {"code": 7, "message": "PERMISSION_DENIED"} if denied else {},
    }
    return {"insertId": "a1", "labels": native["annotations"], "protoPayload": payload}


def columns(native, *, as_text=False):
    row = {key[0].upper() + key[1:]: value for key, value in native.items() if key not in ("auditID", "requestURI")}
    row = {"ImpersonatedUser": None, "ObjectRef": None, **row, "RequestUri": native["requestURI"]}
    return {k: (line(v) if isinstance(v, dict) else str(v)) if as_text else v for k, v in sorted(row.items())}


def _csv(rows, delimiter=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _indented(value):
    return json.dumps(value, indent=2)


def _cloudwatch(events):
    return [{"logStreamName": "kube-apiserver-audit-1", "timestamp": 1, "message": line(each)} for each in events]


def _azure(events):
    return [{"category": "kube-audit", "properties": {"log": line(each), "stream": "stdout"}} for each in events]


def _azure_table(events):
    rows = [columns(each, as_text=True) for each in events]
    return {"tables": [{"columns": [{"name": name} for name in rows[0]], "rows": [[*row.values()] for row in rows]}]}


def _subscription(each):
    return line({"messageType": "DATA_MESSAGE", "subscriptionFilters": ["all"], "logEvents": _cloudwatch([each])})


def _insights(each):
    return [{"field": "@timestamp", "value": "2025-01-01 10:00:00"}, {"field": "@message", "value": line(each)}]


EXPORTS = {
    "indented": lambda events: "\n".join(map(_indented, events)),
    "array": _indented,
    "array on one line": line,
    "webhook backend": lambda events: lines([{"kind": "EventList", "metadata": {}, "items": events}]),
    "container log": lambda events: lines({"log": f"{line(each)}\n", "stream": "stdout"} for each in events),
    "EKS filter-log-events": lambda events: _indented(
        {"events": _cloudwatch(events), "searchedLogStreams": [{"a": 1}]}
    ),
    "EKS messages": lambda events: _indented([line(each) for each in events]),
    "EKS text": lambda events: "".join(f"EVENTS\t37\t17\taudit-1\t{line(each)}\t17\n" for each in events),
    "EKS messages as text": lambda events: "\t".join(map(line, events)),
    "EKS tail or S3": lambda events: "".join(f"2025-01-01T10:00:00Z audit-1 {line(each)}\n" for each in events),
    "EKS subscription": lambda events: "".join(map(_subscription, events)),
    "EKS Insights": lambda events: _indented({"results": list(map(_insights, events)), "statistics": {"a": 1}}),
    "EKS Insights console": lambda events: _indented([{"@timestamp": "2025", "@message": each} for each in events]),
    "EKS CSV": lambda events: _csv([{"timestamp": 1, "message": line(each)} for each in events]),
    "AKS storage": lambda events: lines(_azure(events)),
    "AKS Event Hubs": lambda events: _indented({"records": _azure(events)}),
    "AKS diagnostics": lambda events: _indented([{"Category": "kube-audit", "log_s": line(each)} for each in events]),
    "AKS table": lambda events: lines(map(columns, events)),
    "AKS table from az": lambda events: _indented([columns(each, as_text=True) for each in events]),
    "AKS query API": lambda events: _indented(_azure_table(events)),
    "AKS CSV": lambda events: _csv([columns(each, as_text=True) for each in events], ";"),
    "GKE sink": lambda events: lines(map(google, events)),
    "GKE json": lambda events: _indented(list(map(google, events))),
    "GKE API": lambda events: _indented({"entries": list(map(google, events))}),
    "GKE yaml": lambda events: yaml.safe_dump_all(map(google, events), explicit_start=True),
}
