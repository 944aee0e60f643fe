import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbac_repair.features.record.pure.exchange import Exchange
from rbac_repair.features.record.pure.needs import Recording
from scenes import role
from stored_fuzz import VALUES, mangled

PODS = "/api/v1/namespaces/web/pods"
ROLES = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
MADE = {"metadata": {"name": "web-x7k2p", "generateName": "web-"}}
REFUSAL = 'pods is forbidden: User "jo" cannot list resource "pods" in API group "" in the namespace "web"'


def recorded(*calls):
    recording = Recording()
    for method, url, status, reply in calls:
        text = reply if isinstance(reply, str) else json.dumps(reply)
        recording.add(Exchange(method=method, url=url, status=status, reply=text.encode(errors="replace")))
    return recording


def texts(permissions):
    return sorted(map(str, permissions))


@pytest.mark.parametrize(
    "reply",
    [
        {"items": [MADE]},
        {"rows": [{"object": MADE}]},
        json.dumps({"items": [MADE]}, indent=2),
        json.dumps({"type": "ADDED", "object": MADE}) + '\n{"type": "MODIF',
    ],
)
def test_a_generated_name_is_dropped_however_the_program_learnt_it_and_a_chosen_one_is_kept(reply):
    calls = ("GET", PODS, 200, reply), ("GET", f"{PODS}/web-x7k2p/log", 200, ""), ("DELETE", f"{PODS}/db", 200, {})
    assert texts(recorded(*calls).used) == ['delete pods "db" in web', "get pods/log in web", "list pods in web"]


def test_an_update_that_created_needs_create_too():
    assert texts(recorded(("PUT", f"{PODS}/a", 201, {})).used) == ['create pods "a" in web', 'update pods "a" in web']
    assert texts(recorded(("PUT", f"{PODS}/a", 200, {})).used) == ['update pods "a" in web']


@pytest.mark.parametrize(
    ("message", "refused"),
    [
        (REFUSAL, ["list pods in web"]),
        (f'admission webhook "x" denied the request: {REFUSAL}', []),
        ('pods "a" is forbidden: exceeded quota', []),
    ],
)
def test_only_the_authorizers_403_counts_as_refused(message, refused):
    assert texts(recorded(("GET", PODS, 403, {"message": message})).refused) == refused


def test_an_aggregating_role_needs_escalate():
    written = role("sum") | {"aggregationRule": {"clusterRoleSelectors": []}}
    assert {each.verb for each in recorded(("POST", ROLES, 201, written)).used} == {"create", "escalate"}


@given(
    st.sampled_from([200, 403]),
    mangled(json.dumps(role("r", {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}) | MADE))
    | st.builds(lambda value: {"items": value, "object": value, "generateName": value}, VALUES),
)
def test_no_reply_loses_the_call_itself(status, reply):
    assert "create clusterroles.rbac.authorization.k8s.io" in texts(recorded(("POST", ROLES, status, reply)).used)
