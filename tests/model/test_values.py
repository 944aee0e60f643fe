"""Modes, lists, durations, subjects and permissions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbac_repair import InputError
from rbac_repair.model.mode import parse_mode, wanted_mode
from rbac_repair.model.permission import Permission, expand, minimal, to_rules, uncovered
from rbac_repair.model.subject import Subject
from rbac_repair.model.user_input import parse_duration, parse_list
from rbac_repair.rbac.evaluation.policy import rule_allows

VERBS, GROUPS, NAMES = ["get", "list", "*"], ["", "apps", "*"], ["", "a", "b"]
RESOURCES = ["pods", "pods/log", "pods/*", "*/log", "jobs", "*"]
permissions = st.one_of(
    st.builds(Permission, *map(st.sampled_from, (VERBS, GROUPS, RESOURCES, NAMES)), st.just(""), st.just("")),
    st.builds(
        lambda verb, path: Permission(verb, path=path), *map(st.sampled_from, (VERBS, ["/a", "/a/*", "/a/b", "*"]))
    ),
)


@pytest.mark.parametrize("text", ["RBAC,Node", " rbac , NODE ", "rbac node", '"RBAC","Node"', "[RBAC, Node, rbac]"])
def test_a_mode_is_taken_in_any_case_and_spacing(text):
    assert wanted_mode(text) == ("RBAC", "Node")


def test_all_six_authorizers_keep_their_order():
    assert ",".join(parse_mode("node,webhook,abac,rbac,alwaysdeny,alwaysallow")) == (
        "Node,Webhook,ABAC,RBAC,AlwaysDeny,AlwaysAllow"
    )


@pytest.mark.parametrize(
    ("text", "reason"), [("RBAC", "without Node"), ("Nodes,RBAC", "mean Node"), ("x", "Use Always")]
)
def test_a_bad_mode_gives_the_reason(text, reason):
    with pytest.raises(InputError, match=reason):
        wanted_mode(text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        ("1.5", 1.5),
        ("30s", 30),
        (" 1H30M ", 5400),
        ("2 hours", 7200),
        ("1 day, 2 min", 86520),
        ("250ms", 0.25),
        (0, 0),
    ],
)
def test_a_duration_is_taken_as_people_type_it(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "-5m", "1h30", "1,5h", "5 months", "1:30", "²", float("nan"), -1])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(InputError, match="not a duration"):
        parse_duration(text)


def test_a_list_is_taken_as_people_type_it():
    assert parse_list(" a,b;  c\n'd', ,a") == parse_list(["a", "b,c", "d"]) == ("a", "b", "c", "d")


@given(st.text())
def test_no_text_makes_a_parser_of_values_crash(text):
    for parse in (parse_duration, parse_mode, parse_list, Subject.parse):
        try:
            assert parse(text) is not None
        except InputError as error:
            assert str(error)


@pytest.mark.parametrize("text", ["jo", "group:devs", "system:serviceaccount:web:app"])
def test_a_subject_survives_its_entry_in_a_binding(text):
    assert str(Subject.of_entry(Subject.parse(text).entry())) == text


@given(st.sets(permissions), permissions)
def test_rules_grant_exactly_the_permissions_that_they_were_made_from(held, asked):
    wanted = any(each.covers(asked) for each in held)
    assert any(rule_allows(rule, asked) for rule in to_rules(held)) == wanted
    assert (not uncovered([asked], held)) == wanted
    assert expand(to_rules(held)) == minimal(held)


def test_an_empty_name_in_a_rule_is_not_every_name():
    rule = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "resourceNames": [""]}
    assert uncovered([Permission("get", "", "secrets")], expand([rule]))
