import json
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from access_scenes import APP, ask
from rbac_repair import InputError, Policy
from rbac_repair.changes.requests.pure import queue
from rbac_repair.changes.requests.pure.queue import Queue, new_requests, repeated, why_not_filed
from rbac_repair.changes.requests.pure.record import KEY, is_grantable, read_request, request_id
from rbac_repair.model.permission import Permission
from rbac_repair.model.stored import now
from rbac_repair.model.subject import Subject
from stored_fuzz import mangled, stored_fixture

WORDS = st.text(st.characters(categories=("L", "N", "P", "S")), min_size=1, max_size=12)
PERMISSIONS = st.builds(Permission, WORDS, WORDS, WORDS, WORDS, st.sampled_from(["", "web"]), st.just(""))
PENDING, DENIED = stored_fixture("requests-v1.json")


def requests_for(*asks, bundle=False):
    return new_requests(asks, now(), bundle=bundle)


def filled(asks):
    stored, current = [], Queue([])
    for request in requests_for(*asks):
        if current.has_room(request.subject):
            stored.append(request.config_map())
            current = Queue(stored)
    return current


@given(st.lists(PERMISSIONS, min_size=1, max_size=5, unique=True), st.randoms(), st.text())
def test_a_request_reads_back_as_written_and_its_id_follows_its_content_alone(permissions, random, evidence):
    needs = [ask()._replace(need=ask().need._replace(permission=each, reason=evidence)) for each in permissions]
    [request] = requests_for(*needs, bundle=True)
    assert read_request(json.loads(json.dumps(request.config_map()))) == request
    random.shuffle(permissions)
    assert request_id(request.subject, permissions) == request.id
    assert request_id(request.subject, permissions[1:]) != request.id
    assert request_id(Subject("Group", APP), permissions) != request.id


@given(mangled(DENIED["data"][KEY]))
def test_a_mangled_request_is_refused_or_still_asks_for_the_same(text):
    config_map, original = {**DENIED, "data": {KEY: text}}, read_request(DENIED)
    with suppress(InputError):
        request = read_request(config_map)
        assert (request.subject, set(request.permissions)) == (original.subject, set(original.permissions))
        repeated(request, [ask()], now()).config_map()
    Queue([config_map]).settled(Policy.from_objects([]))


def test_the_ids_of_format_1_never_change():
    assert read_request(PENDING).id == PENDING["metadata"]["name"].removeprefix("rbac-repair-request-")
    assert read_request(DENIED).denial.reason == "It has no use for them"


@pytest.mark.parametrize(
    ("subject", "permission"),
    [
        (Subject("User", "jo"), Permission("get", path="/metrics", namespace="web")),
        (Subject("User", "jo"), Permission("get", resource="secrets", path="/metrics")),
        (Subject("User", "jo"), Permission("get", resource="pods", namespace="No Such")),
        (Subject("User", "jo"), Permission("", resource="pods")),
        (Subject("User", "jo"), Permission("get", resource="pods", name="x" * 10_000)),
        (Subject("User", "jo\u202e"), Permission("get", resource="pods")),
        (Subject("User", "group:devs"), Permission("get", resource="pods")),
        (Subject("User", APP), Permission("get", resource="pods")),
        (Subject("User", "system:anonymous", "web"), Permission("get", resource="pods")),
        (Subject("Robot", "jo"), Permission("get", resource="pods")),
    ],
)
def test_what_would_show_as_one_thing_and_grant_another_is_no_request(subject, permission):
    assert not is_grantable(subject, permission)


def test_nodes_and_anonymous_callers_get_no_request_even_for_namespaces():
    for user, groups in (("system:node:n1", ()), ("kubelet", ("system:nodes",)), ("system:anonymous", ())):
        assert why_not_filed(ask(user, "get", "namespaces", groups=groups))
    assert not why_not_filed(ask())


def test_the_verbs_on_one_resource_share_a_request_unless_one_is_risky():
    made = requests_for(*(ask(verb=verb, resource="pods") for verb in ("list", "watch", "create")), ask())
    assert sorted((len(each.permissions), bool(each.risk)) for each in made) == [(1, False), (1, True), (2, False)]


def test_a_denial_covers_each_name_but_a_denied_wildcard_only_itself():
    def denying(one):
        [request] = requests_for(one)
        stored = request.config_map()
        stored["data"][KEY] = stored["data"][KEY].replace('"pending"', '"denied"')
        return Queue([stored])

    assert denying(ask(verb="get")).is_denied(*ask(verb="get", name="a").need[:2])
    assert not denying(ask(verb="get", name="a")).is_denied(*ask(verb="get", name="b").need[:2])
    assert not denying(ask(resource="*")).is_denied(*ask().need[:2])
    assert not denying(ask()).is_denied(*ask("jo").need[:2])


def test_many_accounts_of_one_namespace_share_one_cap():
    assert len(filled(ask(f"{APP}-{n}") for n in range(100)).pending) == queue.PER_TENANT


def test_a_queue_that_noisy_tenants_have_filled_still_takes_a_newcomer_up_to_its_limit(monkeypatch):
    monkeypatch.setattr(queue, "SHARED", 15)
    monkeypatch.setattr(queue, "OVERALL", 25)
    noisy = filled(ask(f"user-{tenant}", resource=f"things-{n}") for tenant in range(5) for n in range(10))
    assert set(Counter(request.subject for request in noisy.pending.values()).values()) == {3}
    assert not noisy.has_room(Subject("User", "user-0"))
    assert noisy.has_room(Subject("User", "newcomer"))
    assert len(filled(ask(f"user-{n}") for n in range(40)).pending) == 25
