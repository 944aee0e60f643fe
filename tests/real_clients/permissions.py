"""Permissions as the trial counts them, read from the server without the tool's help."""

import itertools

from lab.identities import usual_groups
from rbac_repair.model.permission import Permission
from rbac_repair.rbac.risks.table import risk_of
from real_clients.manifests import RBAC
from real_clients.refusals import asked_in, in_words

_BYSTANDER = "system:serviceaccount:elsewhere:bystander"


class Policy:
    """The cluster's roles and bindings at one moment."""

    def __init__(self, cluster):
        def listed(*resources):
            return [item for each in resources for item in cluster.find(f"/apis/{RBAC}/v1/{each}")["items"]]

        self._bindings = listed("clusterrolebindings", "rolebindings")
        self._rules = {
            (role["metadata"].get("namespace", ""), role["metadata"]["name"]): role.get("rules") or ()
            for role in listed("clusterroles", "roles")
        }
        self._everyones = self.held_by(_BYSTANDER)

    def held_by(self, user):
        names = {("User", user), *(("Group", group) for group in (*usual_groups(user), "system:authenticated"))}
        held = set()
        for binding in self._bindings:
            place, role = binding["metadata"].get("namespace", ""), binding["roleRef"]
            if any(_named(subject, place) in names for subject in binding.get("subjects") or ()):
                for rule in self._rules.get((place if role["kind"] == "Role" else "", role["name"]), ()):
                    held |= _in_rule(rule, place)
        return held

    def beyond_everyones(self, permissions):
        return {each for each in permissions if not any(common.covers(each) for common in self._everyones)}


def counted(permissions):
    """In words, without names and namespaces."""
    return sorted({in_words(_kind(each)) for each in permissions})


def seen_in(events, user):
    return {asked_in(event) for event in events if event["user"].get("username") == user}


def unused_risks(granted, seen):
    """Risky permissions that were not seen, and those of them whose risk nothing seen on that resource has."""
    kinds = set(map(_kind, seen))
    taken = {(each.group, each.resource, risk_of(each)) for each in seen}
    unused = [each for each in granted if risk_of(each) and _kind(each) not in kinds]
    new = [each for each in unused if (each.group, each.resource, risk_of(each)) not in taken]
    return counted(unused), counted(new)


def _kind(permission):
    return permission._replace(name="", namespace="")


def _named(subject, place):
    if subject["kind"] == "ServiceAccount":
        return "User", f"system:serviceaccount:{subject.get('namespace') or place}:{subject['name']}"
    return subject["kind"], subject["name"]


def _in_rule(rule, place):
    parts = rule["verbs"], rule.get("apiGroups", ()), rule.get("resources", ()), rule.get("resourceNames") or [""]
    paths = itertools.product(rule["verbs"], rule.get("nonResourceURLs", ()))
    on_resources = {Permission(*each, place) for each in itertools.product(*parts)}
    return on_resources | {Permission(verb, path=path) for verb, path in paths}
