"""What the authorizer refused, by the API server's own audit log."""

import json
import threading

from rbac_repair.model.permission import Permission

_DECISION = "authorization.k8s.io/decision"


def asked_in(event):
    """The permission that an audit event's request needed."""
    if not (target := event.get("objectRef")):
        return Permission(event["verb"], path=event["requestURI"].partition("?")[0])
    resource = "/".join(filter(None, (target["resource"], target.get("subresource"))))
    group, name, namespace = (target.get(key, "") for key in ("apiGroup", "name", "namespace"))
    return Permission(event["verb"], group, resource, name, namespace)


def in_words(permission):
    resource, slash, subresource = permission.resource.partition("/")
    kind = ".".join(filter(None, (resource, permission.group))) + slash + subresource
    place = permission.namespace and f"in {permission.namespace}"
    return " ".join(filter(None, (permission.verb, kind, permission.path, permission.name, place)))


class Refusals:
    """Follows the log as it grows. Threads may share it."""

    def __init__(self, log):
        self._log, self._read, self._found = log, 0, []
        self._lock = threading.Lock()

    def of(self, user):
        """(place in the log, permission) of each refusal so far."""
        with self._lock, self._log.open("rb") as file:
            file.seek(self._read)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                if b'"forbid"' in line and (event := json.loads(line))["annotations"][_DECISION] == "forbid":
                    self._found.append((event["user"].get("username"), self._read, asked_in(event)))
                self._read += len(line)
            return [(place, permission) for who, place, permission in self._found if who == user]
