"""The widening rule, and the splitting of large roles."""

import json

import pytest

from rbac_repair.model.objects import Ref, role_of
from rbac_repair.model.permission import Need, Permission, expand
from rbac_repair.model.subject import Subject
from rbac_repair.proposals.proposer import propose
from rbac_repair.rbac.evaluation.widening import MOST_NAMES

APP = "system:serviceaccount:web:app"


def need(verb, name="", resource="configmaps", user=APP, namespace="web"):
    return Need(Subject.of_user(user), Permission(verb, "", resource, name, namespace))


def given(*needs, **options):
    rules = [rule for obj in propose(needs, **options).objects for rule in obj.get("rules", ())]
    return {str(each) for each in expand(rules)}


def test_whoever_watches_lists_and_only_a_controller_that_lists_watches():
    both = {"list configmaps", "watch configmaps"}
    assert given(need("watch", user="jo")) == given(need("list")) == both
    assert given(need("list", user="jo")) == {"list configmaps"}
    assert given(need("list", user="jo"), need("watch", resource="pods", user="jo")) > both
    assert given(need("watch", "flags")) == {'list configmaps "flags"', 'watch configmaps "flags"'}
    assert given(need("watch"), exact=True) == {"watch configmaps"}


@pytest.mark.parametrize(
    "name",
    [
        "run-x7k2p",
        "web-5d78c9869d-qwzrt",
        "settings-7f6c9b8d5",
        "backup-29012345",
        "web.17a3f0c2b9e8d4a1",
        "pvc-0b0e5f0c-3f4a-4d5e-9a1b-2c3d4e5f6a7b",
        "sh.helm.release.v1.shop.v3",
    ],
)
def test_a_generated_name_is_not_pinned(name):
    assert given(need("get", name), need("update", "lock")) == {"get configmaps", 'update configmaps "lock"'}
    assert given(need("get", name), exact=True) == {f'get configmaps "{name}"'}


@pytest.mark.parametrize("name", ["settings", "db-0", "proxy-https", "kube-root-ca.crt", "app-cache", "80807133.x.io"])
def test_a_chosen_name_stays(name):
    assert given(need("get", name)) == {f'get configmaps "{name}"'}


def test_many_names_are_counted_for_one_verb_in_one_namespace_and_the_proposal_says_why():
    names = [need("get", f"page{number}") for number in range(MOST_NAMES + 1)]
    assert len(given(*names[1:], need("get", "page0", namespace="shop"))) == MOST_NAMES + 1
    assert given(*names) == {"get configmaps"}
    [finding] = propose(names).findings
    assert (finding.code, finding.details["permissions"]) == ("widened", ["get configmaps in web"])
    assert "more than 10 names" in finding.message
    assert propose([need("list"), need("watch")]).findings == ()


def test_risk_is_judged_on_the_widened_rule_and_a_name_that_is_the_point_stays():
    secret = need("get", "token-x7k2p", "secrets")
    assert [each.code for each in propose([secret]).findings] == ["omitted"]
    risky, _ = propose([secret], allow_risky=True).findings
    assert "get secrets in web reads Secrets" in risky.message
    assert given(need("impersonate", "ci-x7k2p", "serviceaccounts"), allow_risky=True) == {
        'impersonate serviceaccounts "ci-x7k2p"'
    }


def test_a_role_too_large_to_apply_is_split_and_loses_nothing():
    needs = [need("get", f"a-rather-long-name-{number}") for number in range(20_000)]
    objects = propose(needs, exact=True).objects
    roles, bindings = objects[::2], objects[1::2]
    assert len({Ref.of(role) for role in roles}) == len(roles) > 1
    assert [role_of(binding) for binding in bindings] == [Ref.of(role) for role in roles]
    assert max(len(json.dumps(role)) for role in roles) < 256 * 1024
    assert set().union(*(expand(role["rules"], "web") for role in roles)) == {each.permission for each in needs}
