import contextlib
import gzip
import json
import os
import random
import tracemalloc

import pytest

import rbac_repair
from audit_samples import APP, EXPORTS, allowed, event, google, line, lines, read, write_log
from rbac_repair import InputError, Request
from rbac_repair.model.subject import Subject
from rbac_repair.usage import reader as audit_logs
from rbac_repair.usage.pure import scanning
from rbac_repair.usage.pure.event import event_of
from rbac_repair.usage.pure.formats import entries_in
from rbac_repair.usage.pure.tally import Selection
from rbac_repair.usage.reader import LogReader

PODS = "/api/v1/namespaces/web/pods"
JO = {"username": "jo", "groups": ["system:authenticated"]}
EVENTS = [
    event(APP, "list", f"{PODS}?limit=500"),
    event(APP, "create", PODS),
    event(APP, "create", f"{PODS}/db/exec?command=sh"),
    event("jö", "get", "/apis/apps/v1/namespaces/web/deployments/shop/scale"),
    event("jö", "get", "/metrics"),
    event("jö", "get", "/api/v1/namespaces/web"),
    event("jö", "create", "/api/v1/namespaces"),
    event("jö", "create", "/apis/rbac.authorization.k8s.io/v1/clusterroles"),
    event("root", "delete", "/api/v1/nodes/n1", impersonatedUser=JO),
    allowed(APP, "watch", "/api/v1/services?watch=true"),
]


def events_in(value):
    return filter(None, (event_of(entry) for entry in entries_in(value) if entry))


def only(value):
    (found,) = events_in(value)
    return found


def asked(events):
    return sorted((each.request.user, each.request.verb, each.request.name) for each in events.elements())


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("saved", ["plain", "powershell", "gzip"])
def test_every_export_reads_as_the_servers_own_log(tmp_path, export, saved):
    text = EXPORTS[export](EVENTS)
    content = (
        text.replace("\r\n", "\n").replace("\n", "\r\n").encode("utf-16") if saved == "powershell" else text.encode()
    )
    (tmp_path / "an éxport").write_bytes(gzip.compress(content) if saved == "gzip" else content)
    expected = read(write_log(tmp_path, EVENTS))
    assert len(expected[0]) == len(EVENTS)
    assert read(tmp_path / "an éxport") == expected


@pytest.mark.parametrize(
    "export", ["array on one line", "EKS filter-log-events", "EKS subscription", "webhook backend"]
)
def test_an_export_larger_than_any_record_is_streamed(tmp_path, export):
    big = allowed("jo", "update", f"{PODS}/db", requestObject={"data": "x" * 50_000})
    (tmp_path / "export").write_text(EXPORTS[export]([big] * 200 + EVENTS))
    events, skipped = read(tmp_path / "export")
    assert (events.total(), skipped) == (200 + len(EVENTS), 0)


def test_the_request_is_what_the_authorizer_saw_and_not_what_the_body_added():
    created = event("jo", "create", "/apis/rbac.authorization.k8s.io/v1/clusterroles")
    created["objectRef"] |= {"name": "from-the-body", "namespace": "also"}
    request = only(created).request
    assert (request.resource, request.namespace, request.name) == ("clusterroles", "", "")
    assert only(event("jo", "watch", f"{PODS}?fieldSelector=metadata.name%3Ddb&watch=true")).request.name == "db"
    assert only(event("jo", "deletecollection", f"{PODS}?fieldSelector=metadata.name%3Ddb")).request.name == ""


@pytest.mark.parametrize("uri", ["", "[masked]", "/api/v1/..."])
def test_a_log_without_urls_is_read_from_its_object_references(tmp_path, monkeypatch, uri):
    monkeypatch.setattr(scanning, "PARSED_IN_FULL", 1)
    events = [each for each in EVENTS if "objectRef" in each] * 200
    masked = [each | {"requestURI": uri} for each in events]
    assert read(write_log(tmp_path, masked, "masked")) == read(write_log(tmp_path, events))


def test_old_google_entries_have_no_decision_and_name_a_namespace_twice():
    entry = google(event("jo", "get", "/api/v1/namespaces/web"))
    entry["protoPayload"]["resourceName"] += "/namespaces/web"
    found = only(entry | {"labels": {}})
    assert (found.outcome, found.request.resource, found.request.name) == ("denied", "namespaces", "web")
    entry["protoPayload"]["serviceName"] = "container.googleapis.com"
    assert list(events_in(entry)) == []


RBAC_SAYS = 'pods is forbidden: User "jo" cannot create resource "pods" in API group "" in the namespace "web"'


@pytest.mark.parametrize(
    ("uri", "code", "decision", "message", "outcome"),
    [
        (PODS, 403, "forbid", "", "denied"),
        (PODS, 403, "", RBAC_SAYS, "denied"),
        (PODS, 403, "", "", "unclear"),
        (PODS, 403, "allow", RBAC_SAYS, "admission"),
        (PODS, 403, "", f'admission webhook "a.b" denied the request: {RBAC_SAYS}', "admission"),
        (PODS, 400, "allow", 'admission webhook "a.b" denied the request: no', "admission"),
        (PODS, 403, "", 'pods "a" is forbidden: exceeded quota: q', "admission"),
        (PODS, 403, "allow", "user jo is attempting to grant RBAC permissions not currently held:", "escalation"),
        (f"{PODS}/db/exec", 403, "allow", "Forbidden (user=api, verb=create, resource=nodes, sub", "kubelet"),
        ("/api/v1/nodes/n1/proxy/pods", 403, "allow", "", "kubelet"),
        (f"{PODS}/db/proxy", 403, "allow", "", "unclear"),
        (PODS, 409, "allow", 'pods "a" already exists', "allowed"),
    ],
)
def test_only_the_authorizers_no_is_a_denial(uri, code, decision, message, outcome):
    assert only(event("jo", "create", uri, code=code, decision=decision, message=message)).outcome == outcome


def test_a_refused_impersonation_is_about_the_impersonation():
    message = (
        'users "boss" is forbidden: User "jo" cannot impersonate resource "users" in API group "" at the cluster scope'
    )
    found = only(event("jo", "list", PODS, decision="", message=message))
    groups = ("system:authenticated",)
    assert found.request == Request(user="jo", groups=groups, verb="impersonate", resource="users", name="boss")


def test_a_request_counts_once_however_many_stages_log_it(tmp_path):
    watch = event("root", "watch", PODS, impersonatedUser=JO)
    received = event("root", "watch", PODS, decision="", stage="RequestReceived")
    unknown = event("", "list", PODS, code=401, decision="")
    events, skipped = read(write_log(tmp_path, [received, watch | {"stage": "ResponseStarted"}, watch, unknown]))
    assert (asked(events), skipped) == ([("jo", "watch", "")], 0)


@pytest.mark.parametrize("refusals", [False, True])
def test_damaged_lines_are_counted_and_the_rest_is_read(tmp_path, refusals):
    whole = line(EVENTS[0]).encode()
    damaged = [whole[40:], b"\xff\xfe junk", whole[:-30], b'{"verb":1,"user":2}', b"[" * 100_000, whole[:99]]
    (tmp_path / "log").write_bytes(b"# saved by jo\n\n" + (b"\n" + whole + b"\n").join(damaged))
    events, skipped = read(tmp_path / "log", refusals=refusals)
    assert (events.total(), skipped) == (5, 6)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_body_cannot_pose_as_an_event_when_its_own_event_is_cut_off(tmp_path, indent):
    host = allowed("tenant", "create", PODS, requestObject={"items": [event("victim", "get", "/x")]})
    cut, whole = json.dumps(host, indent=indent)[:-30], json.dumps(EVENTS[0], indent=indent)
    (tmp_path / "log").write_text(f"{whole}\n{cut}\n{whole}\n")
    events, skipped = read(tmp_path / "log")
    assert (asked(events), skipped) == ([(APP, "list", "")] * 2, 1)


def test_an_event_with_a_huge_body_still_counts(tmp_path):
    huge = allowed("jo", "get", f"{PODS}/db", responseObject={"data": "x" * (9 << 20)})
    for events in ([huge, EVENTS[0]], [EVENTS[0], huge]):
        assert asked(read(write_log(tmp_path, events))[0]) == [("jo", "get", "db"), (APP, "list", "")]


def test_a_folder_gives_all_its_logs_and_passes_over_other_files(tmp_path):
    write_log(tmp_path, EVENTS[:2])
    (tmp_path / "audit-2025-01-01T00-00-00.000.log.gz").write_bytes(gzip.compress(lines(EVENTS[2:]).encode())[:-4])
    (tmp_path / "audit-policy.yaml").write_text("kind: Policy\nrules:\n- level: Metadata\n")
    log = LogReader().read([tmp_path])
    assert len(log.events) == len(EVENTS)
    assert [finding.code for finding in log.findings] == ["incomplete", "skipped"]
    with pytest.raises(InputError, match=r"audit-policy\.yaml holds no audit event"):
        LogReader().read([tmp_path / "audit-policy.yaml"])


def busy_log(folder):
    dice = random.Random(4)
    webhook = event(
        "jo", "create", PODS, code=400, decision="allow", message='admission webhook "a" denied the request'
    )
    usual = [allowed(f"user-{n % 7}", "get", f"{PODS}/p{n}?timeout={n}") for n in range(90)]
    bare = event("jo", "list", PODS, responseStatus={"code": 403})
    old = event("jo", "watch", PODS, decision="", message=RBAC_SAYS)
    rows = [*map(line, [*usual, *EVENTS, webhook, bare, old]), line(google(EVENTS[0])), line(usual[0])[:80]]
    (folder / "busy.log").write_text("".join(f"{dice.choice(rows)}\n" for _ in range(20_000)))
    return folder / "busy.log"


@pytest.mark.parametrize("selection", [{}, {"refusals": True}, {"subjects": (Subject("User", "jö"),)}])
def test_the_filter_and_the_workers_change_nothing(tmp_path, monkeypatch, selection):
    path = busy_log(tmp_path)
    monkeypatch.setattr(scanning, "PARSED_IN_FULL", 10**9)
    plain = read(path, **selection)
    assert plain[0].total() > 500
    assert plain[1] > 100
    monkeypatch.setattr(scanning, "PARSED_IN_FULL", 1)
    monkeypatch.setattr(audit_logs, "SPAN_BYTES", 300_000)
    assert read(path, **selection) == read(path, workers=3, **selection) == plain


def test_a_share_whose_worker_dies_is_read_all_the_same(tmp_path, monkeypatch):
    path, parent = busy_log(tmp_path), os.getpid()
    expected = read(path)
    monkeypatch.setattr(audit_logs, "SPAN_BYTES", 300_000)
    monkeypatch.setattr(LogReader, "_late", lambda _: os.getpid() != parent and os._exit(1))
    assert read(path, workers=2) == expected


def test_out_of_time_it_has_the_newest_entries_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(audit_logs, "SPAN_BYTES", 10_000)
    log = LogReader(seconds=0).read([write_log(tmp_path, [event("jo", "get", f"{PODS}/p{n}") for n in range(500)])])
    names = {each.request.name for each in log.events}
    assert "p499" in names
    assert "p0" not in names
    assert [finding.code for finding in log.findings] == ["incomplete"]


def test_memory_follows_the_distinct_requests_and_not_the_length(tmp_path):
    def peak(count):
        watches = (allowed("jo", "watch", f"{PODS}?watch=1&resourceVersion={n}") for n in range(count))
        path = write_log(tmp_path, watches)
        tracemalloc.start()
        assert len(read(path)[0]) == 1
        with contextlib.ExitStack() as stack:
            stack.callback(tracemalloc.stop)
            return tracemalloc.get_traced_memory()[1]

    assert peak(12_000) < 1.5 * peak(2_000)


@pytest.mark.matrix
def test_no_mutation_of_any_export_crashes_the_reader(tmp_path):
    dice, path = random.Random(8), tmp_path / "log"
    pieces = [b"null", b"[]", b"{}", b'""', b"7", b"\\ud800", b"\xff", b"\n", b'"', b"{", b"[", b"%", b"*", b"9" * 5000]
    samples = [make(EVENTS[-4:]).encode() for make in (lines, *EXPORTS.values())]
    outcomes = set()
    for _ in range(1500):
        content = bytearray(dice.choice(samples))
        for _ in range(dice.randint(1, 6)):
            start = content.find(b'"', dice.randrange(len(content) + 1)) + dice.randint(0, 2)
            end = dice.choice([start, start + 1, content.find(b'"', start + 1) + 1])
            content[start:end] = dice.choice(pieces)
        path.write_bytes(gzip.compress(content)[: dice.randint(1, 900)] if dice.random() < 0.1 else content)
        try:
            outcomes.add(bool(json.loads(json.dumps(rbac_repair.audit(path).to_dict()))["objects"]))
        except InputError:
            outcomes.add(None)
    assert outcomes == {True, False, None}


@pytest.mark.parametrize("code", ["403", 403.0])
def test_a_status_code_that_a_pipeline_has_rewritten_is_read(tmp_path, code):
    old = event("jo", "create", PODS, decision="", responseStatus={"code": code, "message": RBAC_SAYS})
    assert [each.outcome for each in read(write_log(tmp_path, [old]))[0]] == ["denied"]


@pytest.mark.parametrize("refusals", [False, True])
def test_the_span_of_a_long_log_runs_from_its_first_event_to_its_last(tmp_path, refusals):
    line = '{"verb":"get","user":{"username":"jo"},"requestURI":"/api","stageTimestamp":"2026-03-%02dT10:00:00.5Z"}\n'
    (tmp_path / "log").write_text("".join(line % (1 + number // 2000) for number in range(20_000)))
    log = LogReader(Selection(refusals=refusals)).read([tmp_path / "log"])
    assert str(log.span) == "9 days up to 2026-03-10T10:00:00Z"
    assert list(log.events.values()) == ([] if refusals else [20_000])
