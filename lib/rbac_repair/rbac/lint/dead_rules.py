"""The parts of a rule that no request can match, though the API server accepts them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import NamedTuple

from rbac_repair.model.command import Text, kubectl
from rbac_repair.model.permission import Rule
from rbac_repair.model.words import first_few
from rbac_repair.rbac.lint.vocabulary import CHECKED_VERBS, VERBS, Vocabulary, is_verb, names_an_object, verbs_meant

MOST_RULES = 500
"""Of one role."""
_METHODS = ("*", "get", "head", "post", "put", "patch", "delete", "options")
# Kubernetes adds no resource to these from one release to the next.
_SETTLED_GROUPS = ("", "apps", "batch")
_NEEDS_CLUSTER_ROLE = "Move it to a ClusterRole, with a ClusterRoleBinding."


class RuleFault(NamedTuple):
    cause: str
    field: str
    problem: str
    fix: Text
    meant: Rule | None = None
    """The rule that this part was meant to be. If the access is there anyway, the fault does no harm."""


def is_outsize(rule: Rule) -> bool:
    """Nobody types such a rule, and a tenant could use one to hold up a check."""
    pairs = len(rule.get("apiGroups") or ()) * len(rule.get("resources") or ())
    return pairs > 1000 or sum(len(values or ()) for values in rule.values()) > 300


def rule_faults(rule: Rule, words: Vocabulary, *, namespaced: bool) -> list[RuleFault]:
    """`namespaced` is for the rule of a Role."""
    if is_outsize(rule):
        return []
    if rule.get("nonResourceURLs"):
        return list(_url_faults(rule, namespaced))
    written, resources = rule.get("apiGroups") or [], rule.get("resources") or []
    faults, groups = [], []
    for group in written:
        meant = words.groups_meant(group, resources)
        groups += meant or [group]
        if meant:
            problem = f"there is no API group {_quoted(group)}"
            faults.append(_respelt("misspelt-api-group", "apiGroups", problem, rule, meant))
        elif "*" in group != "*":
            faults.append(
                RuleFault("misspelt-api-group", "apiGroups", f"{_quoted(group)} is no pattern", "List each group.")
            )
    rule = {**rule, "apiGroups": groups}
    for resource in resources:
        if any(words.is_real(group, resource) for group in groups):
            faults += _unreachable(rule, resource, words, namespaced)
        else:
            faults += _unreal(rule, resource, words)
    return list({fault[:3]: fault for fault in (*faults, *_verb_faults(rule, words))}.values())


def needs_cluster_scope(rule: Rule, resource: str, words: Vocabulary) -> bool:
    """Whether a RoleBinding gives nothing of this resource in the rule."""
    verbs, groups = set(rule.get("verbs") or ()), rule.get("apiGroups") or ()
    base = resource.partition("/")[0]
    # `use` and `bind` are asked in a namespace, and so is a request for that namespace itself.
    if verbs - {"*", *VERBS} or base.startswith(("podsecurity", "securitycontext")):
        return False
    if base in ("namespaces", "projects") or (base == "clusterroles" and "*" in verbs):
        return base == resource and verbs <= {"list", "watch", "create"}
    known = [group for group in groups if words.resource(group, base) or not words.knows(group)]
    return bool(known) and all(words.is_cluster_scoped(group, base) for group in known)


def _quoted(*words: str) -> str:
    return first_few((json.dumps(word[:100], ensure_ascii=False) for word in words), 8)


def _respelt(cause: str, field: str, problem: str, rule: Rule, meant: list[str]) -> RuleFault:
    return RuleFault(cause, field, problem, f"Write {_quoted(*meant)}.", {**rule, field: meant})


def _unreal(rule: Rule, resource: str, words: Vocabulary) -> Iterator[RuleFault]:
    groups = rule["apiGroups"]
    base, _, subresource = resource.partition("/")
    if subresource == "*" or "*" in base != "*":
        problem = f"{_quoted(resource)} is no pattern: a * counts only alone, or as in */status"
        fix: Text = f"List each {'subresource' if subresource else 'resource'} by its name."
        yield RuleFault("false-wildcard", "resources", problem, fix, {**rule, "resources": ["*"]})
    elif "" in groups and names_an_object(resource):
        fix = f"Write {_quoted(base)}, with {_quoted(subresource)} in resourceNames."
        named = {**rule, "resources": [base], "resourceNames": [subresource]}
        yield RuleFault(
            "misspelt-resource", "resources", f"{base} has no subresource {_quoted(subresource)}", fix, named
        )
    elif meant := words.resources_meant(groups, resource):
        yield _respelt("misspelt-resource", "resources", f"there is no resource {_quoted(resource)}", rule, meant)
    elif not all(map(words.knows, groups)):
        return
    elif serving := [each for each in words.groups_serving(resource) if _may_be_meant(each, groups, words)]:
        retired = any(words.resource(group, resource) for group in groups)
        problem = f"{resource} is {'no longer' if retired else 'not'} in API group {_quoted(*groups)}"
        fault = _respelt("wrong-api-group", "apiGroups", problem, {**rule, "resources": [resource]}, serving[:1])
        yield fault._replace(fix=f"Give {resource} a rule with apiGroups: [{_quoted(serving[0])}].")
    elif all(group in _SETTLED_GROUPS for group in groups):
        problem = f"API group {_quoted(*groups)} has no resource {_quoted(resource)}"
        fix = kubectl("Find its name and group with: {}", "api-resources")
        yield RuleFault("unknown-resource", "resources", problem, fix)


def _may_be_meant(serving: str, groups: list[str], words: Vocabulary) -> bool:
    """An operator's group may lack a CRD that another operator's happens to have."""
    return serving in words.built_in_groups or words.built_in_groups.issuperset(groups)


def _unreachable(rule: Rule, resource: str, words: Vocabulary, namespaced: bool) -> Iterator[RuleFault]:
    one = {**rule, "resources": [resource]}
    if namespaced and needs_cluster_scope(rule, resource, words):
        problem = f"{resource} is cluster-scoped, and a Role counts only in its namespace"
        yield RuleFault("cluster-scoped", "resources", problem, _NEEDS_CLUSTER_ROLE, one)
    names, verbs = rule.get("resourceNames") or [], rule.get("verbs") or []
    if not names or not any(words.resource(group, resource) for group in rule["apiGroups"]):
        return
    unnamed = {**one, "resourceNames": []}
    if patterns := [name for name in names if "*" in name]:
        problem = f"{_quoted(*patterns)} in resourceNames is no pattern"
        yield RuleFault("false-wildcard", "resourceNames", problem, "List each name, or leave out the field.", unnamed)
    # Server-side apply is a patch, and is then asked about create with the name.
    if "create" in verbs and "patch" not in verbs and "/" not in resource:
        problem = f"a request to create {resource} has no name, so resourceNames never match it"
        fix = "Give create a rule without resourceNames."
        yield RuleFault("named-rule", "resourceNames", problem, fix, {**unnamed, "verbs": ["create"]})


def _verb_faults(rule: Rule, words: Vocabulary) -> Iterator[RuleFault]:
    built_in = words.built_in_groups.issuperset(rule["apiGroups"])
    for verb in rule.get("verbs") or ():
        if is_verb(verb):
            continue
        problem = f"there is no verb {_quoted(verb)}"
        if meant := verbs_meant(verb, synonyms=built_in):
            yield _respelt("misspelt-verb", "verbs", problem, rule, meant)
        elif built_in:
            fix = f"Use {', '.join(VERBS)}, or one such as {CHECKED_VERBS[1]}."
            yield RuleFault("misspelt-verb", "verbs", problem, fix)


def _url_faults(rule: Rule, namespaced: bool) -> Iterator[RuleFault]:
    urls, verbs = rule["nonResourceURLs"], rule.get("verbs") or []
    if namespaced:
        yield RuleFault("cluster-scoped", "nonResourceURLs", "a Role cannot give a URL", _NEEDS_CLUSTER_ROLE)
    for url in urls:
        if not url.startswith(("/", "*")):
            yield _respelt("misspelt-url", "nonResourceURLs", f"{_quoted(url)} lacks its first /", rule, [f"/{url}"])
        elif "*" in url.rstrip("*"):
            problem = f"{_quoted(url)} is no pattern: a * counts only at the end"
            yield RuleFault("false-wildcard", "nonResourceURLs", problem, "List each path.")
    if not any(verb in _METHODS for verb in verbs):
        problem = f"the verb of a URL is its HTTP method in lower case, not {_quoted(*verbs)}"
        yield RuleFault("misspelt-verb", "verbs", problem, "Write get or post.")
