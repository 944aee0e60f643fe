"""Recording a namespace on a real control plane. With no node, the test itself makes the calls that a pod would."""

import contextlib
import http.server
import json
import shutil
import signal
import ssl
import subprocess
import sys
import threading
from base64 import b64encode
from pathlib import Path

import pytest

import rbac_repair
from access_scenes import pending
from rbac_repair.features.record import record_pods as job
from rbac_repair.features.record.address import parse_address
from rbac_repair.features.record.pure import relayed_requests as relayed
from rbac_repair.features.record.pure.exchange import Exchange
from rbac_repair.features.record.record_pods import record_pods
from rbac_repair.model.subject import Subject
from rbac_repair.rbac.evaluation.policy import Policy
from recording_scenes import (
    APP,
    HOOKS,
    MAIN,
    WEB,
    bearer,
    client_of,
    deploy,
    environment,
    left,
    prepared,
    recording,
    replicas,
    start,
)
from scenes import codes, command, run


@pytest.fixture
def web(full_plane):
    return prepared(full_plane)


@contextlib.contextmanager
def server(plane, answer):
    """HTTPS on loopback, under the lab's authority."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.dumps(answer(json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "0")))
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{body}".encode())

        do_GET = do_POST  # noqa: N815

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*plane.authority.issue("other", hosts=["127.0.0.1"]))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.socket = tls.wrap_socket(listener.socket, server_side=True)
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{listener.server_port}"
        finally:
            listener.shutdown()


def test_each_account_is_relayed_as_itself_and_a_signal_puts_everything_back(web):
    with recording(web, "--file-requests", "--despite", "not-replaced,incomplete,skipped") as process:
        assert all(each["KUBERNETES_SERVICE_HOST"] == "127.0.0.1" for each in deploy(web))
        own = {**MAIN, "env": [{"name": "KUBERNETES_SERVICE_HOST", "value": "own.invalid"}]}
        assert environment(start(web, "collides", own)) == {"KUBERNETES_SERVICE_HOST": "own.invalid"}
        assert environment(start(web, "opts-out", labels={"rbac-repair/record": "false"})) == {}
        assert environment(start(web, "tokenless", automountServiceAccountToken=False)) == {}
        assert environment(start(web, "elsewhere", where="default")) == {}

        relay, token, mark = client_of(web, start(web, "bare")), bearer(web), web.mark()
        for headers in ({}, {"Authorization": "Bearer "}, {"Authorization": token["Authorization"][:-8]}):
            assert relay.request("GET", "/version", headers=headers)[0] == 401
        made = relay.request("POST", f"{WEB}/configmaps", {"metadata": {"generateName": "made-"}}, token)[1]
        assert relay.request("DELETE", f"{WEB}/configmaps/{made['metadata']['name']}", headers=token)[0] == 200
        assert "ADDED" in str(relay.request("GET", f"{WEB}/configmaps?watch=1&timeoutSeconds=1", headers=token)[1])
        assert relay.request("GET", f"{WEB}/secrets", headers=token)[0] == 200
        assert relay.request("GET", f"{WEB}/services", headers=token)[0] == 403
        as_jo = relay.request("GET", f"{WEB}/configmaps/x", headers=token | {"Impersonate-User": "jo"})
        assert 'User "jo" cannot' in as_jo[1]["message"]
        assert relay.request("GET", f"{WEB}/pods", headers=bearer(web, "default/serviceaccounts/default"))[0] == 403
        assert [each[:2] for each in web.writes_since(mark, APP)] == [
            ("create", "configmaps"),
            ("delete", "configmaps"),
        ]

        mark = web.mark()
        process.send_signal(signal.SIGTERM)
        output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    assert token["Authorization"][-30:] not in output + errors
    writes = [resource for verb, resource, *_ in web.writes_since(mark) if verb == "delete" or "pods" in resource]
    assert writes == ["mutatingwebhookconfigurations", "pods/eviction", "pods/eviction", "configmaps", "clusterroles"]
    assert (left(web), replicas(web)) == ([], [{}, {}])

    report = json.loads(output)
    policy, by_code = Policy.from_objects(report["objects"]), {}
    for finding in report["findings"]:
        by_code.setdefault(finding["code"], []).append(finding)

    def allows(verb, resource, name=""):
        return policy.allows(rbac_repair.Request(user=APP, verb=verb, resource=resource, namespace="web", name=name))

    assert all(allows(verb, "configmaps") for verb in ("create", "delete", "watch"))
    assert allows("list", "services")
    assert not any((allows("list", "secrets"), allows("list", "pods"), allows("update", "services", "x")))
    assert {each["request"]["resource"] for each in by_code["omitted"]} == {"secrets", "users"}
    assert {row["subject"] for row in report["rows"]} == {APP}
    *left_alone, same_account = by_code["skipped"]
    assert sorted(each["details"]["pods"] for each in left_alone) == [["collides"], ["opts-out"], ["tokenless"]]
    assert same_account["message"].endswith("Pod web/collides, Pod web/opts-out.")
    stops = {each["code"] for each in report["findings"] if each["stop"]}
    assert stops == {"not-replaced", "incomplete", "skipped"}
    assert by_code["not-replaced"][0]["details"]["pods"] == ["bare"]
    assert [row["subject"] for row in pending(web)] == [APP]


@pytest.mark.matrix_except(clearing=["uninstall"])
@pytest.mark.parametrize("clearing", ["uninstall", "record"])
def test_what_a_hard_kill_leaves_is_reported_and_cleared(web, clearing):
    with recording(web) as process:
        deploy(web)
        assert "recording" in codes(run(rbac_repair.check, web), "info")
        with pytest.raises(rbac_repair.InputError, match="being recorded"):
            run(lambda cluster: record_pods(cluster, "web", 0), web)
        process.kill()
        process.wait()
    assert environment(start(web, "later")) == {}
    [finding] = [each for each in run(rbac_repair.check, web).findings if each.code == "recording-left"]
    assert finding.severity == "error"
    assert all(name in finding.message for name in left(web) if not name.startswith("rbac-repair:"))
    if clearing == "uninstall":
        assert len(run(rbac_repair.uninstall, web, dry_run=True).changes) == 5
        assert len(run(rbac_repair.uninstall, web).changes) == 5
    else:
        done = command(*finding.fix.partition("rbac-repair ")[2].split(), "-y", kubeconfig=web.kubeconfig)
        assert done.returncode == 0, done.stderr
    assert (left(web), replicas(web)) == ([], [{}, {}])
    assert "recording-left" not in codes(run(rbac_repair.check, web))


def test_a_container_that_a_later_webhook_adds_is_covered_and_an_old_recording_is_cleared(web):
    def add_sidecar(review):
        patch = json.dumps([{"op": "add", "path": "/spec/containers/-", "value": {"name": "side", "image": "side"}}])
        answer = {"allowed": True, "patchType": "JSONPatch", "patch": b64encode(patch.encode()).decode()}
        return review | {"request": None, "response": answer | {"uid": review["request"]["uid"]}}

    pods = []

    def on_progress(line):
        if line.startswith("Recording at"):
            pods.append(start(web, "two"))

    web.apply(json.loads((Path(__file__).parents[1] / "fixtures/formats/recording-v1.json").read_text()))
    assert "recording-left" in codes(run(rbac_repair.check, web))
    with server(web, add_sidecar) as url:
        hook = {
            "name": "side.car.invalid",
            "clientConfig": {"url": url, "caBundle": b64encode(web.authority.certificate.read_bytes()).decode()},
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        web.api.post(HOOKS, {"metadata": {"name": "zzzzz"}, "webhooks": [hook]})
        options = {"listen": "127.0.0.1", "despite": "not-replaced", "progress": on_progress}
        report = run(lambda cluster: record_pods(cluster, "web", 0.1, **options), web)
    assert environment(pods[0], 1) == environment(pods[0]) != {}
    assert len(pods[0]["spec"]["containers"][0]["env"]) == 2
    assert [each.details for each in report.findings if each.code == "nothing-recorded"] == [{"subject": APP}]
    assert codes(report) == {"nothing-recorded"}
    assert left(web) == ["zzzzz"]


def test_nothing_is_left_when_it_cannot_start(web, tmp_path, monkeypatch):
    def attempt(name="web", kubeconfig=None, **options):
        return run(lambda cluster: record_pods(cluster, name, 60, **{"listen": "127.0.0.1"} | options), web, kubeconfig)

    mark = web.mark()
    for why, options in {
        "kube-system is a trusted": {"name": "kube-system", "namespaces": "other"},
        "web is a trusted": {"namespaces": "kube-system,web"},
        "no namespace": {"name": "absent"},
        "with --listen": {"listen": ""},
        "not one IP address": {"listen": "0.0.0.0"},
        "Cannot listen": {"listen": f"127.0.0.1:{web.port}"},
    }.items():
        with pytest.raises(rbac_repair.InputError, match=why):
            attempt(**options)
    # A stand-in for a proxy that signs every call itself.
    with server(web, lambda _: {}) as url, pytest.raises(rbac_repair.InputError, match="made-up token"):
        (tmp_path / "config").write_text(web.kubeconfig.read_text().replace(web.url, url))
        attempt(kubeconfig=tmp_path / "config")
    assert codes(attempt(confirm=lambda _: False)) == {"declined"}
    assert [each for each in web.writes_since(mark) if each[1] != "tokenreviews"] == []

    # The API server cannot call a webhook whose certificate is for another address.
    real = job.throwaway_tls
    monkeypatch.setattr(job, "throwaway_tls", lambda _: real("127.0.0.2"))
    monkeypatch.setattr(job, "_FIRST_CALL_SECONDS", 0.5)
    with pytest.raises(rbac_repair.UnreachableError, match="does not reach the webhook"):
        attempt()
    assert left(web) == []


def test_another_machines_recording_is_not_taken_for_killed_where_any_address_can_be_bound():
    if not shutil.which("ip") or subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("a network namespace needs root and ip")
    network = "ip link set lo up && ip address add 192.0.2.1/32 dev lo && echo 1 >/proc/sys/net/ipv4/ip_nonlocal_bind"
    script = """
from rbac_repair.model.stored import now
from rbac_repair.changes.recordings.leftovers import state_of
from rbac_repair.changes.recordings.pure.session import Session, terms_of
print(*(state_of(Session("web", "1", terms_of(each, 8443, now()))) for each in ("192.0.2.1", "192.0.2.2")))
"""
    line = ["unshare", "--net", "sh", "-c", f'{network} && exec "$@"', "sh", sys.executable, "-c", script]
    assert subprocess.run(line, capture_output=True, text=True, check=True).stdout.split() == ["killed", "unknown"]


def test_addresses_as_people_type_them():
    for text, wanted in {" 10.0.0.5 ": 0, "10.0.0.5:8443": 8443, "fd00::5": 0, "[fd00::5]:8443": 8443}.items():
        address, port = parse_address(text)
        assert (str(address) in text, port) == (True, wanted)
    for text in ("::", "host.example", "10.0.0.5:99999", "10.0.0.5/24", "https://10.0.0.5", ":8443"):
        with pytest.raises(rbac_repair.InputError, match="not one IP address"):
            parse_address(text)


def test_calls_past_the_limit_are_reported_and_not_kept(monkeypatch):
    monkeypatch.setattr(relayed, "MOST_PERMISSIONS", 2)
    seen = relayed.RelayedRequests()
    for name in "abcab":
        seen.add(Subject.of_user(APP), Exchange(method="GET", url=f"{WEB}/configmaps/{name}", status=200))
    report = seen.report(Policy.from_objects([]), (), allow_risky=False, exact=True)
    assert report.objects[0]["rules"][0]["resourceNames"] == ["a", "b"]
    assert [each.message.partition(",")[0] for each in report.findings] == ["The roles lack 1 call"]
    assert not report.ok
