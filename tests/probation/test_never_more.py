"""Random bindings and made-up events. The API server judges whether the bindings gave what was given back."""

import random

import pytest

from probation_scenes import GIVEN_BACK, bound, give, given_permissions, namespaces, refusal, removed
from rbac_objects import account, role, rule
from rbac_repair.model.subject import Subject
from rbac_repair.rbac.risks.table import risk_of
from scenes import RBAC

ACCOUNTS = [f"system:serviceaccount:{place}:{name}" for place in ("web", "shop") for name in ("app", "default")]
USERS = [*ACCOUNTS, "jo", "ann", "devs", "system:anonymous", "system:node:n1", "system:serviceaccount:web:app:x"]
GROUPS = ["devs", "ops", "jo", "system:serviceaccounts:web", "system:serviceaccounts:shop", "system:nodes"]
BROAD = ["system:serviceaccounts", "system:authenticated", "system:unauthenticated"]
VERBS = ["get", "list", "watch", "create", "update", "delete", "bind", "*"]
RESOURCES = ["pods", "pods/log", "secrets", "configmaps", "leases", "cows", "cows/status", "*", "*/status"]
API_GROUPS = ["", "", "farm.test", "coordination.k8s.io", "*"]
NAMES = ["a", "b", "web-x7k2p", "(many)", "*", ""]
PATHS = ["/metrics", "/logs/x", "/x/y", "/x/*", "*"]
PLACES = ["", "web", "shop"]


def some(rng, choices, most):
    return rng.sample(choices, rng.randint(1, most))


def random_binding(rng, number):
    """With its role, before it."""
    place, name = rng.choice(PLACES), f"r{number}"
    own_place = rng.choice(["", place])
    rules = [
        rule(some(rng, RESOURCES, 3), some(rng, VERBS, 4), some(rng, API_GROUPS, 2))
        | ({"resourceNames": some(rng, NAMES, 3)} if rng.random() < 0.3 else {})
        for _ in range(3)
    ]
    rules += [] if own_place else [{"nonResourceURLs": some(rng, PATHS, 1), "verbs": ["get"]}]
    choices = [*USERS[:-1], *(f"group:{each}" for each in GROUPS + (BROAD if rng.random() < 0.3 else []))]
    made = role(*rules, name=name, namespace=own_place)
    return made, bound(*some(rng, choices, 3), to=name, kind=made["kind"], name=name, namespace=place)


def random_event(rng):
    user, groups = rng.choice(USERS), some(rng, GROUPS + BROAD, 3)[1:]
    if rng.random() < 0.1:
        return refusal(user, groups=groups, path=rng.choice(PATHS))
    resource, slash, subresource = rng.choice(RESOURCES).partition("/")
    target = f"{resource}.{rng.choice(API_GROUPS)}{slash}{subresource}"
    return refusal(user, rng.choice(VERBS), target, rng.choice(PLACES), rng.choice([*NAMES, "", ""]), groups)


def server_allows(plane, subject, permission):
    """For a group, a stranger who is in nothing else is asked about."""
    verb, group, resource, name, namespace, path = permission
    user, groups = ("stranger", [subject.name]) if subject.kind == "Group" else (subject.user, [])
    if path:
        return plane.allowed(user, verb, groups=groups, path=path)
    resource, _, subresource = resource.partition("/")
    target = f"{resource}.{group}/{subresource}"
    return plane.allowed(user, verb, target, groups=groups, namespace=namespace, name=name or "any-other-name")


@pytest.mark.matrix_except(seed=[0])
@pytest.mark.parametrize("seed", range(15))
def test_no_subject_gets_more_than_a_binding_gave_it(plane, seed):
    rng = random.Random(seed)
    roles, bindings = zip(*(random_binding(rng, number) for number in range(8)), strict=True)
    plane.apply(namespaces("web", "shop"), roles, (account(Subject.parse(each)) for each in ACCOUNTS))
    removed(plane, *bindings)
    for _ in range(2):
        assert give(plane, *(random_event(rng) for _ in range(500))).ok
    held = [(who, each) for who, permissions in given_permissions(plane).items() for each in permissions]
    assert len(held) >= 10

    for scope in ("clusterrolebindings", "namespaces/web/rolebindings", "namespaces/shop/rolebindings"):
        plane.api.delete(f"{RBAC}/{scope}?{GIVEN_BACK}")
    plane.apply(bindings)
    assert [each for each in held if not server_allows(plane, *each)] == []
    assert [each for _, each in held if risk_of(each) or "*" in "".join(each) or each.name == "(many)"] == []
    assert [who for who, _ in held if who.is_everyone or who.is_default_account or who.is_node] == []
