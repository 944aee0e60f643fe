import json
import os
import pty
import select
import signal
import subprocess
import sys

import pytest
import yaml

import rbac_repair
from audit_samples import APP, allowed, event, lines, write_log
from component_workloads import access
from rbac_repair import InputError, Policy, Request
from scenes import binding, command, role, user

PODS = "/api/v1/namespaces/web/pods"


def grants(report):
    return {subject: set(map(str, held)) for subject, held in access(report.objects).items()}


def codes(report):
    return sorted(finding.code for finding in report.findings if finding.code != "not-rechecked")


@pytest.fixture
def demo(reference_data):
    """The log, and each event as a request and whether it was refused, read without the product's reader."""
    path = reference_data / "audit2rbac" / "demo.log"
    requests = []
    for entry in map(json.loads, path.read_text().splitlines()):
        target = entry.get("objectRef") or {"path": entry["requestURI"]}
        fields = {key: target.get(key, "") for key in ("resource", "namespace", "path")}
        request = Request(user=entry["impersonatedUser"]["username"], verb=entry["verb"], **fields)
        requests.append((request, entry["responseStatus"]["code"] == 403))
    return path, requests


@pytest.mark.parametrize("name", ["alice", "bob", "system:serviceaccount:ns1:sa1"])
def test_all_allows_every_request_of_a_demo_user_and_none_of_the_others(demo, name):
    done = command("audit", demo[0], "--all", "--user", name, "--allow-risky", "-o", "yaml")
    policy = Policy.from_objects(yaml.safe_load_all(done.stdout))
    assert done.returncode == 0
    assert [policy.allows(request) for request, _ in demo[1]] == [request.user == name for request, _ in demo[1]]


def test_the_eleven_refused_demo_requests_are_allowed_and_alice_gets_less_than_was_published(demo, reference_data):
    report = rbac_repair.audit(demo[0], allow_risky=True)
    refused = [request for request, was_refused in demo[1] if was_refused]
    policy = Policy.from_objects(report.objects)
    assert len(refused) == sum(finding.details.get("count", 0) for finding in report.findings) == 11
    assert all(map(policy.allows, refused))
    assert not any(policy.allows(request) for request, _ in demo[1] if request.path)
    assert grants(report)["alice"] == {"list pods in ns1", "list configmaps in ns1", "list secrets in ns1"}
    published = yaml.safe_load_all((reference_data / "audit2rbac" / "alice-expected.yaml").read_text())
    assert access(report.objects)["alice"] < access(list(published))["alice"]


def test_namespaces_names_and_verbs_stay_as_narrow_as_the_requests(tmp_path):
    events = [
        event(APP, "get", f"{PODS}/db"),
        event(APP, "list", "/api/v1/namespaces/shop/pods"),
        event(APP, "watch", "/api/v1/namespaces/web/configmaps?watch=1&fieldSelector=metadata.name%3Dflags"),
        event(APP, "create", "/api/v1/namespaces/web/limitranges"),
        event(APP, "create", f"{PODS}/db/eviction"),
        allowed(APP, "delete", f"{PODS}/db"),
    ]
    assert grants(rbac_repair.audit(write_log(tmp_path, events), exact=True))[APP] == {
        'get pods "db" in web',
        "list pods in shop",
        'watch configmaps "flags" in web',
        "create limitranges in web",
        'create pods/eviction "db" in web',
    }


def test_what_no_role_should_mend_is_counted_and_left_out_even_when_risk_is_allowed(tmp_path):
    events = [
        event("jo", "create", PODS, decision="allow", message="violates PodSecurity"),
        event("jo", "get", f"{PODS}/db/log", decision="allow", message="Forbidden (user=api, verb=get)"),
        event("system:anonymous", "get", "/metrics", groups=["system:unauthenticated"]),
        event("system:node:n1", "get", "/api/v1/namespaces/web/secrets/key"),
        event("kubelet", "list", "/api/v1/pods", groups=["system:nodes"]),
        event("jo", "list", "/apis/*/v1/*"),
        event("jo", "get", "/*"),
        event("jo", "post", "/http:/localhost:8080/api/v1/nodes"),
        event("jo", "list", "/api/v1/namespaces/No_Such/pods"),
    ]
    report = rbac_repair.audit(write_log(tmp_path, events), allow_risky=True)
    assert report.objects == ()
    assert set(codes(report)) >= {"admission", "anonymous", "kubelet-access", "node-restriction", "omitted"}
    assert report.summary == (
        "No roles to propose. Left out: 1 anonymous, 1 refused by a kubelet, 1 refused by admission,"
        " 1 refused to nodes, 5 unsafe to grant."
    )


def test_a_node_refused_a_namespace_gets_the_narrow_node_role(tmp_path):
    report = rbac_repair.audit(write_log(tmp_path, [event("system:node:n1", "get", "/api/v1/namespaces/web")]))
    assert grants(report) == {"group:system:nodes": {"get namespaces"}}


def test_risky_permissions_and_default_accounts_need_consent_and_are_marked(tmp_path):
    default = "system:serviceaccount:web:default"
    log = write_log(tmp_path, [event("jo", "create", f"{PODS}/db/exec"), event(default, "list", PODS)])
    assert rbac_repair.audit(log).objects == ()
    report = rbac_repair.audit(log, allow_risky=True)
    assert grants(report) == {
        "jo": {'create pods/exec "db" in web'},
        default: {"list pods in web", "watch pods in web"},
    }
    assert "risky" in codes(report)


def test_all_includes_what_the_server_checks_without_logging(tmp_path):
    events = [
        allowed("ci", "patch", "/api/v1/namespaces/web/services/db", code=201),
        allowed("ci", "list", PODS, impersonatedUser={"username": "jo", "groups": ["devs", "system:authenticated"]}),
    ]
    report = rbac_repair.audit(write_log(tmp_path, events), users="ci", all_requests=True, allow_risky=True, exact=True)
    assert grants(report) == {
        "ci": {
            'patch services "db" in web',
            'create services "db" in web',
            'impersonate users "jo"',
            'impersonate groups "devs"',
        }
    }
    with pytest.raises(InputError, match="--user"):
        rbac_repair.audit(tmp_path / "audit.log", all_requests=True)


def test_a_saved_policy_drops_what_is_allowed_by_now_and_offline_says_that_it_did_not_look(tmp_path):
    log = write_log(tmp_path, [event("jo", "list", PODS), event("jo", "watch", PODS)])
    reader = role("reader", {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]})
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump_all([reader, binding("jo", "reader", user("jo"))]))
    report = rbac_repair.audit(log, rbac_repair.load_snapshot(tmp_path / "policy.yaml"))
    assert grants(report) == {"jo": {"watch pods in web"}}
    assert [(each.code, each.severity) for each in report.findings] == [
        ("missing-permission", "error"),
        ("already-allowed", "info"),
    ]
    assert "not-rechecked" in command("audit", log, "--offline").stdout


@pytest.mark.parametrize("output", ["text", "json", "yaml"])
def test_bodies_queries_and_escape_codes_never_reach_the_output(output):
    secret = event("jo\x1b[2J", "create", "/api/v1/namespaces/web/secrets?token=hunter2", message="hunter2")
    text = lines([secret | {"requestObject": {"data": "hunter2"}}]) + '{"requestObject":"hunter2\n'
    done = command("audit", "-", "--offline", "--allow-risky", "-o", output, input=text, stdin=None)
    assert "secrets" in done.stdout
    assert not any(word in done.stdout + done.stderr for word in ("hunter2", "\x1b"))


def test_work_on_a_saved_policy_never_loads_the_kubernetes_client(tmp_path):
    (tmp_path / "policy").write_text(json.dumps(binding("reader", "view", user("al"))))
    script = """if True:
        import sys, rbac_repair as r
        policy = r.load_snapshot(sys.argv[1])
        r.audit(sys.argv[2], policy), r.check(policy, audit_log=sys.argv[2])
        r.can_i(policy, "get", "pods", subject="jo"), r.who_can(policy, "get", "pods")
        print([name for name in sys.modules if name.startswith(("kubernetes", "urllib3"))])
    """
    arguments = [sys.executable, "-c", script, tmp_path / "policy", write_log(tmp_path, [event("jo", "list", PODS)])]
    assert subprocess.run(arguments, capture_output=True, text=True, check=True).stdout == "[]\n"


def test_a_terminal_shows_progress_and_ctrl_c_ends_the_run_cleanly():
    screen, terminal = pty.openpty()
    arguments = [sys.executable, "-m", "rbac_repair", "audit", "-", "--offline"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": terminal}
    with subprocess.Popen(arguments, env=os.environ | {"TERM": "xterm"}, **pipes) as process:
        process.stdin.write(lines([event("jo", "list", PODS, userAgent="x" * 10_000)]).encode() * 2_000)
        shown = b""
        while b"MiB so far" not in shown:
            assert select.select([screen], [], [], 60)[0]
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60)[0], process.returncode) == (b"", 130)
    assert b"Traceback" not in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
