import json
from dataclasses import replace

import pytest
import yaml

import lab
import rbac_repair
from rbac_repair.model.permission import Permission
from rbac_repair.rbac.evaluation.urls import request_of_url
from scenes import RBAC, binding, codes, command, install_kube_system, role, run, user

APP = "system:serviceaccount:default:app"
DEFAULT = "system:serviceaccount:default:default"
CORE = "/api/v1/namespaces/default"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
NODES = ("system:nodes",)
APPLY = {"Content-Type": "application/apply-patch+yaml"}


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def pod(name, secret):
    spec = {"nodeName": "n1", "containers": [{"name": "a", "image": "a"}], "imagePullSecrets": [{"name": secret}]}
    return core("Pod", name, spec=spec)


def call(who, method, path, groups=(), body=None, headers=None, implied=()):
    return who, groups, method, path, body, headers, implied


# Each write is a dry run, so that the replay meets the same cluster.
TRAFFIC = [
    call(APP, "GET", f"{CORE}/pods?limit=5"),
    call(APP, "GET", "/api/v1/pods"),
    call(APP, "GET", f"{CORE}/configmaps/flags"),
    call(APP, "GET", f"{CORE}/services?watch=1&timeoutSeconds=1&fieldSelector=metadata.name%3Ddb"),
    call(APP, "GET", f"{CORE}/secrets/used"),
    call(APP, "POST", f"{CORE}/configmaps?dryRun=All", body=core("ConfigMap", "new")),
    call(APP, "DELETE", "/api/v1/namespaces/kube-public/endpoints?dryRun=All"),
    call(APP, "GET", "/api/v1/namespaces/kube-public"),
    call(APP, "GET", "/apis/apps/v1/namespaces/default/deployments/web/scale"),
    call(APP, "GET", "/apis"),
    call(APP, "GET", "/openid/v1/jwks"),
    call(APP, "GET", "/logs/x"),
    call(DEFAULT, "GET", f"{CORE}/services"),
    call("viewer", "GET", f"{CORE}/pods/running/status"),
    call("viewer", "GET", f"{CORE}/secrets"),
    call("kim", "GET", "/api/v1/nodes", ("ops",)),
    call("kim", "GET", "/api/v1/persistentvolumes", ("ops",)),
    call("kim", "GET", "/api/*/*", ("ops",)),
    call("root", "GET", "/api/v1/secrets", ("system:masters",)),
    call("root", "GET", f"{CORE}/limitranges", ("system:masters",), headers={"Impersonate-User": "guest"}),
    call(
        "proxy", "GET", f"{CORE}/pods", headers={"Impersonate-User": "viewer"}, implied=['impersonate users "viewer"']
    ),
    call(
        "patcher",
        "PATCH",
        f"{CORE}/configmaps/applied?dryRun=All&fieldManager=test",
        body=core("ConfigMap", "applied"),
        headers=APPLY,
        implied=['create configmaps "applied" in default'],
    ),
    call("ci", "POST", f"{RBAC}/clusterrolebindings?dryRun=All", body=binding("mine", "edit", user("ci"))),
    call("system:kube-scheduler", "GET", "/api/v1/nodes"),
    call("system:kube-scheduler", "GET", "/api/v1/resourcequotas"),
    call("system:node:n1", "GET", "/api/v1/nodes/n1"),
    call("system:node:n1", "GET", "/api/v1/nodes"),
    call("system:node:n1", "GET", "/api/v1/pods?fieldSelector=spec.nodeName%3Dn1"),
    call("system:node:n4", "GET", "/api/v1/pods"),
    call("system:node:n1", "GET", f"{CORE}/secrets?fieldSelector=metadata.name%3Dused"),
    call("system:node:n1", "GET", f"{CORE}/secrets/of-a-gone-pod"),
    call("system:node:n1", "GET", "/api/v1/namespaces/default"),
    call("system:node:n1", "PATCH", f"{LEASES}/n1", body={}),
    call("system:node:N2", "PATCH", f"{LEASES}/n2", body={}),
    call("kubelet", "PATCH", f"{LEASES}/n3", NODES, body={}),
]


def send(plane, each):
    who, groups, method, path, body, headers, _ = each
    status, reply = plane.api_for(who, groups).request(method, path, body, headers)
    assert status < 500, reply
    return status


def refused(plane):
    return [each for each in TRAFFIC if send(plane, each) == 403]


def listed(report, *wanted):
    """The calls that a finding with one of these codes is about."""
    found = {
        (each.request.user, str(Permission.of(each.request)))
        for each in report.findings
        if each.code in wanted and each.request
    }

    def needs(who, _groups, method, path, _body, headers, implied):
        caller = (headers or {}).get("Impersonate-User", who)
        return {(caller, str(Permission.of(request_of_url(method, path)))), *((who, each) for each in implied)}

    return [each for each in TRAFFIC if needs(*each) & found]


@pytest.mark.matrix
def test_replayed_traffic_is_refused_exactly_where_the_forecast_said(new_plane, tmp_path):
    plane = new_plane(mode="AlwaysAllow", controllers=True)
    plane.apply(
        role("nodes", {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}),
        role("patch", {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["patch"]}),
        binding("ops", "nodes", {"kind": "Group", "name": "ops"}),
        binding("patcher", "patch", user("patcher")),
        binding("viewer", "view", user("viewer")),
        pod("running", "used"),
    )
    assert refused(plane) == []

    report = run(rbac_repair.check, plane, audit_log=plane.audit_log)
    said, undecided = listed(report, "missing-permission", "node-restriction"), listed(report, "undecided")
    assert len(said) > 20
    assert [each[3] for each in undecided] == [f"{RBAC}/clusterrolebindings?dryRun=All"]
    gone = [each for each in TRAFFIC if each[3].endswith("of-a-gone-pod")]
    assert [each.details for each in report.findings if each.code == "undecided" and not each.request] == [{"count": 1}]
    assert {each.details["node"] for each in report.findings if each.code == "kubelet-name"} == {"n2", "n3"}
    assert "missing-role" not in codes(report, "warning")

    (tmp_path / "saved").write_text(command("snapshot", kubeconfig=plane.kubeconfig).stdout)
    offline = command("check", "--policy", tmp_path / "saved", "--audit-log", plane.audit_log, "-o", "yaml")
    assert offline.returncode == 1
    roles = list(yaml.safe_load_all(offline.stdout))
    assert roles == list(report.objects)
    # The controllers' real traffic is in the log too, and none of it is to be refused.
    assert {row["user"] for row in report.rows} <= {"guest", *(each[0] for each in TRAFFIC)}

    plane.restart("RBAC,Node")
    lab.eventually(lambda: plane.allowed("viewer", "list", "pods"), 90, what="view to be aggregated")
    assert refused(plane) == [each for each in TRAFFIC if each in said + undecided + gone]

    plane.apply(report.objects)
    left = refused(plane)
    assert left == [each for each in TRAFFIC if each in listed(report, "omitted", "undecided") + gone]
    assert 8 < len(left) < len(said) - 8


def webhook(name, group, policy):
    entry = {
        "name": f"{name}.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": policy,
        "clientConfig": {"service": {"namespace": "default", "name": "gone"}},
        "rules": [{"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]}],
    }
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    return {**head, "metadata": {"name": name}, "webhooks": [entry]}


@pytest.mark.parametrize("job", [rbac_repair.check, rbac_repair.repair])
def test_hazards_of_the_switch_are_named_without_a_log(permissive_plane, job):
    plane, hazards = permissive_plane, {"dead-webhook", "missing-role", "kubelet-name", "lock-out"}
    plane.apply(
        binding("boss", "cluster-admin", user("boss")),
        binding("n1", "view", user("system:node:n1")),
        core("Node", "n1"),
        webhook("lenient", "rbac.authorization.k8s.io", "Ignore"),
        webhook("elsewhere", "apps", "Fail"),
    )
    assert not hazards & codes(run(job, plane, plane.kubeconfig_for("boss")), "warning")

    plane.apply(
        binding("typo", "veiw", user("jo")),
        binding("n2", "view", user("system:node:Host-2")),
        core("Node", "host-2"),
        webhook("strict", "rbac.authorization.k8s.io", "Fail"),
    )
    report = run(job, plane, plane.kubeconfig_for("jo"))
    found = {each.code: each.message for each in report.findings if each.code in hazards}
    assert found.keys() == hazards
    for code, word in {"dead-webhook": "strict", "missing-role": "veiw", "kubelet-name": "Host-2"}.items():
        assert word in found[code]


def test_the_flags_file_supplies_the_log_whose_refusals_are_only_warnings_once_rbac_is_enforced(
    permissive_plane, plane, tmp_path
):
    def forecast(plane, **options):
        plane.api_for("jo").request("GET", f"{CORE}/pods")
        lab.eventually(lambda: plane.events_since(0, "jo"))
        report = run(rbac_repair.check, plane, **{"flags_file": plane.flags_file, **options})
        return report, [each.severity for each in report.findings if each.request and each.request.user == "jo"]

    assert forecast(permissive_plane)[1] == ["error"]
    assert forecast(permissive_plane, mode="AlwaysAllow")[1] == ["warning"]
    assert "incomplete" in codes(forecast(permissive_plane, mode="Node,RBAC,Webhook")[0], "warning")
    assert forecast(plane)[1] == ["warning"]
    assert forecast(plane, audit_log=plane.audit_log)[1] == ["error"]

    (tmp_path / "args").write_text(f"--authorization-mode=AlwaysAllow --audit-log-path={tmp_path}/missing.log")
    report, _ = forecast(permissive_plane, flags_file=tmp_path / "args")
    assert codes(report) == {"no-audit-log", "unread"}
    with pytest.raises(rbac_repair.InputError, match=r"missing\.log"):
        forecast(permissive_plane, audit_log=tmp_path / "missing.log")


def test_a_snapshot_gives_the_clusters_own_answers_and_holds_no_credential(plane, tmp_path):
    install_kube_system(plane)
    leaky = pod("leaky", "used")
    leaky["metadata"]["namespace"] = "kube-system"
    leaky["spec"]["containers"][0] |= {"env": [{"name": "KEY", "value": "hunter2"}], "args": ["--key=hunter2"]}
    plane.apply(leaky, core("Secret", "used", stringData={"key": "hunter2"}), role("a", annotations={"b": "hunter2"}))
    live = run(rbac_repair.check, plane)
    assert "missing-permission" in codes(live)
    for output in ("json", "yaml"):
        text = command("snapshot", "-o", output, kubeconfig=plane.kubeconfig).stdout
        assert "hunter2" not in text
        assert "aHVudGVyMg" not in text
        (tmp_path / "saved").write_text(text)
        saved = rbac_repair.check(rbac_repair.load_snapshot(tmp_path / "saved"))
        assert saved.objects == live.objects
        assert saved.findings == tuple(
            replace(each, evidence="predicted") for each in live.findings if "pod" not in each.details
        )

    kinds = "roles,rolebindings,clusterroles,clusterrolebindings"
    (tmp_path / "dump").write_text(plane.kubectl("get", kinds, "-A", "-o", "yaml").stdout)
    holders = run(lambda cluster: rbac_repair.who_can(cluster, "list", "secrets"), plane).rows
    assert len(holders) > 3
    assert rbac_repair.who_can(rbac_repair.load_snapshot(tmp_path / "dump"), "list", "secrets").rows == holders


def test_can_i_takes_the_servers_yes_only_where_it_could_say_no(permissive_plane, plane):
    def ask(plane, *question):
        done = command("can-i", *question, "-o", "json", kubeconfig=plane.kubeconfig)
        return done.returncode, json.loads(done.stdout)["findings"][0]["evidence"]

    assert ask(permissive_plane, "list", "cm", "--as", "jo") == (1, "predicted")
    assert ask(permissive_plane, "list", "no", "--as", "system:kube-scheduler") == (0, "predicted")
    assert ask(plane, "list", "cm", "--as", "jo") == (1, "confirmed")
    assert ask(plane, "create", "pods/exec") == (0, "confirmed")


def test_roles_from_real_denials_allow_them_and_a_second_run_finds_nothing(plane):
    calls = [each for each in TRAFFIC if each[0] in (APP, "proxy") and send(plane, each) == 403]
    lab.eventually(lambda: plane.events_since(0, "proxy"))

    def audit(cluster):
        return rbac_repair.audit(plane.audit_log, cluster, users=[APP, "proxy"], allow_risky=True)

    report = run(audit, plane)
    assert [each.evidence for each in report.findings if each.severity == "error"] == ["confirmed"] * len(calls)
    plane.apply(report.objects, binding("viewer", "system:aggregate-to-view", user("viewer")))
    assert [each for each in calls if send(plane, each) == 403] == []
    assert not plane.allowed(APP, "get", "configmaps", namespace="default", name="other")
    again = run(audit, plane)
    assert (again.ok, again.objects, codes(again, "info")) == (True, (), {"already-allowed"})
