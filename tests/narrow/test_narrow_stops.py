"""`narrow` harms nothing that it knows of, and says so only on enough evidence."""

import json
import shutil

import pytest

import lab
from audit_samples import allowed, hours_ago
from narrow_scenes import WIDE, account, day_log, kept, wide_binding
from path_scenes import group
from rbac_repair import InputError, check, narrow
from scenes import RBAC, binding, codes, command, role, run, user

APP = account("app")
AS_APP = {"kind": "ServiceAccount", "name": "app", "namespace": "default"}
PODS = "/api/v1/namespaces/default/pods"
LISTS_PODS = allowed(APP, "list", PODS)
ADMISSION = "admissionregistration.k8s.io"
POLICIES = f"/apis/{ADMISSION}/v1/validatingadmissionpolicies"


def narrowed(plane, log, name=WIDE, **options):
    return run(narrow, plane, binding=name, audit_log=log, **options)


def weekly_job():
    pod = {"serviceAccountName": "app", "restartPolicy": "Never", "containers": [{"name": "main", "image": "x"}]}
    spec = {"schedule": "0 3 * * 0", "jobTemplate": {"spec": {"template": {"spec": pod}}}}
    metadata = {"name": "weekly", "namespace": "default"}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata, "spec": spec}


def policy_with_parameters(name):
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["deployments"]}
    spec = {
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "true"}],
    }
    head = {"apiVersion": f"{ADMISSION}/v1", "kind": "ValidatingAdmissionPolicy"}
    return {**head, "metadata": {"name": name}, "spec": spec}


@pytest.mark.parametrize("others", [[], [LISTS_PODS]], ids=["alone", "sharing its account"])
def test_a_cron_job_that_did_not_run_in_the_log_keeps_its_binding(plane, tmp_path, others):
    [job] = plane.apply(weekly_job())
    plane.apply(wide_binding(AS_APP))
    log, mark = day_log(tmp_path, *others), plane.mark()
    report = narrowed(plane, log)
    assert (codes(report), plane.writes_since(mark)) == ({"silent"}, [])

    plane.api.patch(f"{plane.api.path_of(job)}/status", {"status": {"lastScheduleTime": f"{hours_ago(3)[:19]}Z"}})
    assert narrowed(plane, log, dry_run=True).ok is bool(others)


def test_an_override_takes_a_known_code_and_yes_is_none(plane, tmp_path):
    plane.apply(weekly_job(), wide_binding(AS_APP))
    words = ("narrow", WIDE, "--audit-log", day_log(tmp_path, hours=(1, 0)), "--yes", "-o", "json")
    done = command(*words, "--despite", "silent", kubeconfig=plane.kubeconfig)
    stops = {each["code"]: each for each in json.loads(done.stdout)["findings"] if each["stop"]}
    assert (done.returncode, stops["short-log"]["severity"], stops["silent"]["severity"]) == (1, "error", "warning")
    assert stops["short-log"]["fix"].endswith("--despite=silent,short-log.")
    with pytest.raises(InputError, match="Did you mean short-log"):
        narrowed(plane, words[3], despite="shortlog")


def test_kubeadms_admin_is_not_locked_out_and_a_lock_out_is_an_error(plane, tmp_path):
    admins = "kubeadm:cluster-admins"
    plane.apply(wide_binding(group(admins), name=admins), role("kubeadm:get-nodes"))
    log = day_log(tmp_path, allowed("kubernetes-admin", "list", PODS, groups=[admins]))
    assert codes(narrowed(plane, log, admins)) == {"lock-out"}
    assert plane.allowed("kubernetes-admin", "delete", "nodes", groups=[admins])

    assert narrowed(plane, log, admins, despite="lock-out").ok
    assert codes(run(check, plane)) == {"missing-admin-binding"}


def test_a_scraper_keeps_the_metrics_that_the_controller_manager_asks_about(plane, tmp_path):
    """The controller manager puts this same question to the API server."""
    plane.apply(wide_binding(user("scraper")))
    assert narrowed(plane, day_log(tmp_path, allowed("scraper", "list", PODS))).ok
    assert plane.allowed("scraper", "get", path="/metrics")
    assert not plane.allowed("scraper", "get", path="/debug/pprof/")


def test_the_writer_of_a_policy_with_parameters_keeps_what_admission_asks_of_it(plane, tmp_path):
    plane.apply(wide_binding(user("ci")))
    ci = plane.api_for("ci")
    ci.post(POLICIES, policy_with_parameters("first"))
    log = day_log(tmp_path, allowed("ci", "create", POLICIES, code=201), allowed("ci", "list", POLICIES))
    stopped = narrowed(plane, log, allow_risky=True)
    assert codes(stopped) == {"omitted"}
    assert any("get configmaps" in each.message for each in stopped.findings if each.severity == "error")

    reads = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}
    plane.apply(role("parameters", reads), binding("parameters", "parameters", user("ci")))
    assert narrowed(plane, log, allow_risky=True).ok
    assert ci.request("POST", POLICIES, policy_with_parameters("second"))[0] == 201


def test_the_switch_waits_for_the_writer_of_a_policy_with_parameters(permissive_plane, tmp_path):
    plane = permissive_plane
    writes = {"apiGroups": [ADMISSION], "resources": ["validatingadmissionpolicies"], "verbs": ["create"]}
    plane.apply(role("ci", writes), binding("ci", "ci", user("ci")), policy_with_parameters("first"))
    log = day_log(tmp_path, allowed("ci", "create", POLICIES, code=201))
    assert run(check, plane, audit_log=log).coverage.switch == "unknown"
    plane.apply(binding("parameters", "view", user("ci")))
    assert run(check, plane, audit_log=log).coverage.switch == "go"


def test_what_everyone_may_do_is_no_reason_to_give_no_role(plane, tmp_path):
    reads = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}
    plane.apply(wide_binding(AS_APP), role("look", reads), binding("all", "look", group("system:authenticated")))
    report = narrowed(plane, day_log(tmp_path, LISTS_PODS, allowed(APP, "get", "/api")), dry_run=True)
    assert kept(report) == {APP: ["list pods in default", "watch pods in default"]}


@pytest.mark.parametrize(
    ("manager", "writer", "metadata"),
    [
        ("Terraform", "Terraform", {}),
        ("Terraform", "HashiCorp", {}),
        ("Terraform", "terraform-provider-kubernetes_v2.38.0_x5", {}),
        ("Fleet", "x", {"annotations": {"objectset.rio.cattle.io/id": "default-apps"}}),
        ("Config Sync", "x", {"annotations": {"configmanagement.gke.io/managed": "enabled"}}),
    ],
)
def test_a_binding_that_a_deployer_would_bring_back_stays(plane, tmp_path, manager, writer, metadata):
    plane.api.post(f"{RBAC}/clusterrolebindings?fieldManager={writer}", wide_binding(AS_APP, **metadata))
    report = narrowed(plane, day_log(tmp_path, LISTS_PODS), dry_run=True)
    assert [each.details["manager"] for each in report.findings if each.code == "managed"] == [manager]


def test_an_audit_policy_that_leaves_out_a_subjects_requests_stops_it_and_one_for_events_does_not(plane, tmp_path):
    plane.apply(wide_binding(AS_APP))
    log, flags = day_log(tmp_path, LISTS_PODS), tmp_path / "flags"
    flags.write_text(f"--authorization-mode=RBAC,Node --audit-policy-file={tmp_path}/policy.json")

    def planned(resource):
        rules = [{"level": "None", "resources": [{"group": "", "resources": [resource]}]}, {"level": "Metadata"}]
        (tmp_path / "policy.json").write_text(
            json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules})
        )
        return narrowed(plane, log, flags_file=flags, dry_run=True)

    assert codes(planned("configmaps")) == {"incomplete"}
    report = planned("events")
    assert (report.ok, "create events" in kept(report)[APP]) == (True, True)


def test_a_log_with_corrupt_events_is_not_enough(plane, tmp_path):
    plane.apply(wide_binding(AS_APP))
    log = day_log(tmp_path, LISTS_PODS)
    log.write_text(log.read_text() + f"{json.dumps(LISTS_PODS)[:150]}\n" * 5)
    assert codes(narrowed(plane, log, dry_run=True)) == {"incomplete"}


@pytest.mark.matrix
def test_two_real_servers_with_one_host_name_need_both_logs(new_plane, tmp_path):
    first = new_plane()
    with lab.SecondServer(first) as second:
        first.apply(wide_binding())
        first.api_for(APP).get(PODS)

        def renewals(server):
            events = server.events_since(0, "system:apiserver")
            return sum(each["verb"] == "update" and "/leases/apiserver-" in each["requestURI"] for each in events)

        lab.eventually(lambda: min(renewals(first), renewals(second)) >= 4, 60)
        for name in ("first.log", "copy.log"):
            shutil.copy(first.audit_log, tmp_path / name)
        assert codes(narrowed(first, tmp_path, min_span=1, dry_run=True)) == {"incomplete"}
        shutil.copy(second.audit_log, tmp_path / "second.log")
        assert narrowed(first, tmp_path, min_span=1, dry_run=True).ok
