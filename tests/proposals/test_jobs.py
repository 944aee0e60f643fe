"""What the proposer makes of a client's requests: names, namespaces, companions, and the limits on risk."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from job_scenes import CI, OPERATOR, SCHEMAS, permissions, proposal, requests
from rbac_repair.model.permission import Permission, uncovered
from rbac_repair.model.subject import Subject
from rbac_repair.rbac.risks.table import risk_of

WIDGETS = "example.com/widgets"
LEADS = ("get,update coordination.k8s.io/leases ops lock",)
RECONCILES = (f"list,watch {WIDGETS}", f"update {WIDGETS}/status shop blue")
RELEASES = ("list,create core/secrets shop", "update core/secrets shop sh.helm.release.v1.cart.v1")


def judged(user, seen, has, lacks, **options):
    held = proposal(requests(user, *seen), **options).gives(Subject.of_user(user))
    assert uncovered(permissions(*has), held) == set()
    assert set(permissions(*lacks)) - uncovered(permissions(*lacks), held) == set()


def findings(user, seen, code, **options):
    return [each for each in proposal(requests(user, *seen), **options).findings if each.code == code]


CASES = {
    "a controller acts in every namespace, on what it watches and what it makes": (
        (*RECONCILES, "create policy/poddisruptionbudgets shop"),
        (f"update,patch {WIDGETS}/status new red", f"update {WIDGETS}/finalizers new red", f"get {WIDGETS} new red",
         "create,update,patch,delete policy/poddisruptionbudgets new", "create,patch events.k8s.io/events new"),
        (f"update,delete {WIDGETS} new red", "list policy/poddisruptionbudgets shop"),
    ),
    "so does one whose only work so far was in its own namespace": (
        (f"list,watch {WIDGETS}", f"patch {WIDGETS} ops blue", "create policy/poddisruptionbudgets ops"),
        (f"patch {WIDGETS} new red", "create policy/poddisruptionbudgets new"),
        (),
    ),
    "and one that never writes to what it watches": (
        (f"list,watch {WIDGETS}", "create policy/poddisruptionbudgets shop"),
        ("create policy/poddisruptionbudgets new",),
        (f"update {WIDGETS}/status shop",),
    ),
    "one that watches a namespace stays there": (
        (f"list,watch {WIDGETS} shop", f"update {WIDGETS}/status shop blue", "list,watch core/nodes"),
        (f"update {WIDGETS}/status shop red", "create core/events shop"),
        (f"update {WIDGETS}/status new red", "create core/events new", f"list {WIDGETS}"),
    ),
    "watching nodes says nothing about namespaces": (
        ("list,watch core/nodes", "create policy/poddisruptionbudgets shop"),
        (),
        ("create policy/poddisruptionbudgets new",),
    ),
    "what it looks up beside an object is looked up in every namespace": (
        (*RECONCILES, "list core/pods shop", "list,watch core/services shop"),
        ("list core/pods new",),
        ("list core/services new",),
    ),
    "a pipeline that waits for pods everywhere is no controller": (
        (SCHEMAS, "list,watch core/pods", "delete core/pods shop cart", "create policy/poddisruptionbudgets shop"),
        (),
        ("delete core/pods new cart", "create policy/poddisruptionbudgets new"),
    ),
    "what a release holds outside namespaces keeps its name": (
        (*RELEASES, "create storage.k8s.io/storageclasses", "get storage.k8s.io/storageclasses - fast"),
        ("patch,delete storage.k8s.io/storageclasses - fast",),
        ("patch,delete storage.k8s.io/storageclasses - standard",),
    ),
    "listing is not watching": (
        ("list core/pods", "delete core/pods shop cart"),
        ("delete core/pods shop till",),
        ("delete core/pods new till",),
    ),
    "what it makes in one fixed place stays there": (
        (*RECONCILES, "create policy/poddisruptionbudgets builds"),
        (),
        ("create policy/poddisruptionbudgets new",),
    ),
    "its Lease and its ConfigMap keep their names, although it watches all": (
        (*RECONCILES, *LEADS, "list,watch coordination.k8s.io/leases", "list,watch core/configmaps",
         "create core/configmaps ops", "update core/configmaps ops state"),
        ("create coordination.k8s.io/leases ops", "patch coordination.k8s.io/leases ops lock",
         "delete core/configmaps ops state"),
        ("update coordination.k8s.io/leases ops other", "update coordination.k8s.io/leases new lock",
         "update,delete core/configmaps ops other", "create core/configmaps new"),
    ),
    "an object that it listed is one of many": (
        ("list core/configmaps shop", "get,patch core/configmaps shop prices"),
        ("get,patch core/configmaps shop stock",),
        ("patch core/configmaps new prices", "delete core/configmaps shop prices"),
    ),
    "one that it asks for by name is its own": (
        ("get core/configmaps shop prices", "get apps/deployments/scale shop cart"),
        ("get apps/deployments/scale shop till",),
        ("get core/configmaps shop stock", "list core/configmaps shop"),
    ),
    "no object of the cluster itself is deleted on a guess": (
        ("create core/namespaces", "create certificates.k8s.io/certificatesigningrequests",
         "list core/namespaces", "delete core/namespaces old old"),
        (),
        ("delete core/namespaces shop shop", "delete certificates.k8s.io/certificatesigningrequests - x"),
    ),
    "an apply that changed nothing can change something": (
        (SCHEMAS, "get core/configmaps shop prices", "get apps/deployments shop cart"),
        ("get,patch core/configmaps shop stock", "create core/configmaps shop"),
        ("patch apps/deployments shop cart", "delete core/configmaps shop prices", "get core/configmaps new prices"),
    ),
    "a reader gets no write": (
        (SCHEMAS, "list core/configmaps shop", "get core/configmaps shop prices", "get core/serviceaccounts shop cart"),
        (),
        ("patch core/configmaps shop prices", "patch core/serviceaccounts shop cart"),
    ),
    "a program gets no logs": (("list core/pods shop",), ("watch core/pods shop",), ("get core/pods/log shop cart",)),
}  # fmt: skip
WITH_CONSENT = {
    "a scheduler places the next pod, and says when no node fits": (
        ("list,watch core/pods", "list,watch core/nodes", "create core/pods/binding shop p1"),
        ("create core/pods/binding new p2", "patch core/pods/status new p2"),
        ("delete core/pods new p2", "update core/pods/status new p2"),
    ),
    "what it uses is widened, and what it does not use is not added": (
        (*RECONCILES, "create apps/deployments shop", "get core/secrets shop blue-password"),
        ("create,delete apps/deployments new", "get core/secrets new red-password"),
        ("update,patch apps/deployments new red", "list core/secrets shop"),
    ),
    "its own Secret, token and installation stay its own": (
        (*RECONCILES, "list,watch core/serviceaccounts", "list,watch apps/deployments", "get core/secrets ops key",
         "create core/serviceaccounts/token shop agent", "patch apps/deployments ops operator",
         "bind rbac.authorization.k8s.io/clusterroles shop view"),
        (),
        ("get core/secrets ops other", "get core/secrets new key", "create core/serviceaccounts/token shop other",
         "create core/serviceaccounts/token new agent", "patch apps/deployments new operator",
         "bind rbac.authorization.k8s.io/clusterroles shop admin"),
    ),
    "a release can be rolled back and uninstalled": (
        (*RELEASES, "get apps/deployments shop cart", "create apps/deployments shop"),
        ("get,update,delete core/secrets shop sh.helm.release.v1.till.v9", "patch,delete apps/deployments shop till"),
        ("patch core/secrets shop any", "get core/secrets new any", "update apps/deployments shop cart"),
    ),
    "one pod to run commands in is the point, and one node is not": (
        ("create core/pods/exec shop db-0", "patch core/nodes - n1"),
        ("patch core/nodes - n2",),
        ("create core/pods/exec shop cart",),
    ),
    "an apply that never wrote a workload gets no right to": (
        (SCHEMAS, "get apps/deployments shop cart"),
        (),
        ("create apps/deployments shop", "patch apps/deployments shop cart"),
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_the_job_of_a_service_account(case):
    judged(OPERATOR, *CASES[case])


@pytest.mark.parametrize("case", WITH_CONSENT)
def test_the_job_with_risky_permissions(case):
    judged(OPERATOR, *WITH_CONSENT[case], allow_risky=True)


def test_a_person_gets_logs_and_stays_in_the_namespace_whatever_their_dashboard_watches():
    watches = [f"list,watch {each}" for each in ("core/pods", "core/services", "apps/deployments")]
    seen = (*watches, "create authorization.k8s.io/selfsubjectaccessreviews", "delete core/pods shop cart")
    judged("ann@example.com", seen, ["get core/pods/log shop till"], ["delete core/pods new cart"])
    judged("ann", ("list,watch core/pods", "delete core/pods shop cart"), [], ["delete core/pods new cart"])
    judged("ann", ("list core/pods shop",), ["get core/pods/log shop x"], ["get core/pods/log new x"])


def test_a_plain_user_is_a_controller_by_its_lease_and_is_no_person_for_being_refused_a_list():
    judged("reaper", ("list,watch core/pods", "delete core/pods shop cart", *LEADS), ["delete core/pods new x"], [])
    judged("agent", ("list core/pods shop",), [], ["get core/pods/log shop x"], whole=False)


def test_what_would_become_risky_takes_consent_and_is_reported_without():
    seen = (*RECONCILES, "create core/configmaps shop")
    judged(OPERATOR, seen, ["create core/configmaps shop"], ["create core/configmaps kube-system"])
    [omitted] = findings(OPERATOR, seen, "omitted")
    assert (omitted.details["permissions"], "--allow-risky" in omitted.fix) == (["create configmaps"], True)
    judged(OPERATOR, seen, ["create core/configmaps new"], [], allow_risky=True)

    binds = ("list,watch core/pods", "create core/pods/binding shop p1")
    judged(OPERATOR, binds, [], ["patch core/pods/status shop p1"])
    assert [each.details["permissions"] for each in findings(OPERATOR, binds, "withheld")] == [["patch pods/status"]]


def test_a_client_that_creates_namespaces_gets_them_all_only_if_a_person_says_so():
    seen = ("create core/namespaces", "create policy/poddisruptionbudgets pr-1", "list core/pods prod")
    judged(CI, seen, [], ["create policy/poddisruptionbudgets pr-2"])
    [choice] = findings(CI, seen, "missing-namespace")
    assert choice.details["permissions"] == ["create poddisruptionbudgets.policy"]
    assert f"--new-namespaces={CI}" in choice.fix

    chosen = {"new_namespaces": [Subject.of_user(CI)]}
    judged(CI, seen, ["create policy/poddisruptionbudgets pr-2"], ["list core/pods pr-2"], **chosen)
    assert findings(CI, seen, "missing-namespace", **chosen) == []


RESOURCES = (
    *(f"core/{each}" for each in ("pods", "pods/status", "pods/exec", "secrets", "configmaps", "nodes", "events")),
    *(
        "apps/deployments",
        "rbac.authorization.k8s.io/roles",
        "coordination.k8s.io/leases",
        WIDGETS,
        f"{WIDGETS}/status",
    ),
)
LINES = st.builds(
    "{} {} {} {}".format,
    st.sampled_from(["get", "list", "list,watch", "create", "update", "patch", "delete"]),
    st.sampled_from(RESOURCES),
    st.sampled_from(["-", "ops", "shop", "kube-system"]),
    st.sampled_from(["", "", "blue", "run-x7k2p"]),
)
WORK = st.tuples(st.sampled_from([OPERATOR, "ann@example.com"]), st.lists(LINES | st.just(SCHEMAS), max_size=10))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(WORK, st.booleans())
def test_any_work_stays_allowed_with_a_reason_for_the_rest_and_no_new_risk(work, allow_risky):
    user, lines = work
    found = proposal(requests(user, *lines), allow_risky=allow_risky)
    held, seen = found.gives(Subject.of_user(user)), {each for each in permissions(*lines) if not each.path}
    assert uncovered((each for each in seen if allow_risky or not risk_of(each)), held) <= {
        Permission.of(each.request) for each in found.findings if each.code == "omitted"
    }
    explained = {text for each in found.findings if each.code == "widened" for text in each.details["permissions"]}
    assert {str(each) for each in held - seen} <= explained
    risks = {(each[1:3], risk_of(each._replace(namespace=""))) for each in seen}
    assert all(allow_risky and (each[1:3], risk_of(each)) in risks for each in held if risk_of(each))
    assert proposal(requests(user, *lines), allow_risky=True, exact=True).gives(Subject.of_user(user)) <= seen


@settings(max_examples=200, derandomize=True, deadline=None)
@given(WORK, st.lists(LINES, max_size=10))
def test_nothing_passes_the_ceiling(work, more):
    user, lines = work
    ceiling = set(permissions(*lines, *more))
    found = proposal(requests(user, *lines), allow_risky=True, ceiling=ceiling)
    assert uncovered(found.gives(Subject.of_user(user)), ceiling) == set()
