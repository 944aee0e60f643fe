"""`narrow` with several bindings or all of them, on a real API server."""

import json
import signal
import subprocess
import sys
import threading

import pytest
import yaml

from audit_samples import allowed, event
from lab import faults
from narrow_scenes import WIDE, account, day_log, kept, wide_binding
from path_scenes import group, holder, rule
from rbac_repair import InputError, format_report, narrow, undo
from scenes import (
    COREDNS,
    RBAC,
    backup_names,
    binding,
    codes,
    command,
    install_kube_system,
    others_objects,
    our_names,
    role,
    run,
    user,
)

A, B, C = map(account, "abc")
HERE = "/api/v1/namespaces/default"
HELM = {"app.kubernetes.io/managed-by": "Helm"}


@pytest.fixture(autouse=True)
def one_server(monkeypatch):
    monkeypatch.setattr("rbac_repair.changes.writer._OTHER_SERVERS_SECONDS", 0.1)


def admin(name, who=None, **metadata):
    return binding(name, "cluster-admin", user(who or account(name)), **metadata)


def lists(who, resource="pods", **fields):
    return allowed(who, "list", f"{HERE}/{resource}", **fields)


def states(report):
    return {row["binding"].split()[1]: f"{row['state']} {row['why']}".strip() for row in report.rows}


def present(plane, *names):
    return [name for name in names if plane.api.request("GET", f"{RBAC}/clusterrolebindings/{name}")[0] == 200]


def may_list(plane, who, resource="pods"):
    return plane.allowed(who, "list", resource, namespace="default")


def is_removal(call, name=""):
    return call.method == "DELETE" and f"/clusterrolebindings/{name}" in call.path and "rbac-repair" not in call.path


def test_the_ready_ones_go_with_one_backup_and_undo_takes_back_one_or_all(plane, tmp_path):
    local = {**binding("local", "cluster-admin", user("bot"), namespace="default"), "kind": "RoleBinding"}
    plane.apply(admin("a"), admin("b"), admin("c"), admin("charted", labels=HELM), local)
    log = day_log(tmp_path, lists(A), lists(B), lists(C, "secrets"), lists(account("charted")), lists("bot"))
    before, mark = others_objects(plane), plane.mark()
    stopped = {"c": "stopped omitted", "charted": "stopped managed"}

    plan = run(narrow, plane, all_bindings=True, audit_log=log, dry_run=True)
    assert states(plan) == {"a": "ready", "b": "ready", "default/local": "ready", **stopped}
    assert plan.rows[0]["subjects"][0]["lost"] == ["* *", "* *.*"]
    assert not run(narrow, plane, all_bindings=True, audit_log=log, confirm=lambda _: False).changes
    assert list(states(run(narrow, plane, all_bindings=True, namespace="default", audit_log=log, dry_run=True))) == [
        "default/local"
    ]
    assert plane.writes_since(mark) == []

    done = run(narrow, plane, all_bindings=True, audit_log=log)
    assert states(done) == {"a": "narrowed", "b": "narrowed", "default/local": "narrowed", **stopped}
    assert (set(done.changes), codes(done)) == (set(plan.changes), {"omitted", "managed"})
    assert (present(plane, "a", "b", "c", "charted"), len(backup_names(plane))) == (["c", "charted"], 1)
    assert [(may_list(plane, who), may_list(plane, who, "services")) for who in (A, B, "bot")] == [(True, False)] * 3

    with pytest.raises(InputError, match="Did you mean default/local"):
        run(undo, plane, binding="local")
    assert run(undo, plane, binding="default/local", allow_risky=True).ok
    assert run(undo, plane, binding="a", allow_risky=True).ok
    assert not run(undo, plane, binding="a").changes
    assert (present(plane, "a", "b"), may_list(plane, B), may_list(plane, "bot", "services")) == (["a"], True, True)

    assert run(narrow, plane, binding="a", audit_log=log).ok
    assert run(undo, plane, backup="rbac-repair-backup-1", allow_risky=True).ok
    assert present(plane, "a", "b") == ["b"]
    assert run(undo, plane, allow_risky=True).ok
    assert (others_objects(plane), our_names(plane)) == (before, set())


def test_bindings_that_cover_each_other_each_get_roles_and_none_counts_on_a_stopped_ones(plane, tmp_path):
    plane.apply(admin("one", A), admin("two", A), admin("three", A, labels=HELM), admin("x", B), admin("y", B))
    log = day_log(tmp_path, lists(A), lists(B, "secrets"))
    done = run(narrow, plane, binding=["one", "two", "three", "x", "y"], audit_log=log)
    assert present(plane, "one", "two", "three", "x", "y") == ["three", "x", "y"], format_report(done)
    plane.api.delete(f"{RBAC}/clusterrolebindings/three")
    assert run(undo, plane, binding="one", allow_risky=True).ok
    plane.api.delete(f"{RBAC}/clusterrolebindings/one")
    plane.settle()
    assert (may_list(plane, A), may_list(plane, A, "services")) == (True, False)


def test_a_wide_binding_may_count_on_a_narrower_one_that_stays(plane, tmp_path):
    plane.apply(admin("a"), holder("by-hand", rule("get list watch", "secrets"), subject=user(A)))
    done = run(narrow, plane, all_bindings=True, audit_log=day_log(tmp_path, lists(A, "secrets")))
    assert states(done) == {"a": "narrowed", "by-hand": "stopped omitted"}
    assert (may_list(plane, A, "secrets"), may_list(plane, A)) == (True, False)


def test_all_leaves_what_is_needed_at_moments_that_no_log_holds(plane, tmp_path):
    install_kube_system(plane)
    accepted = {"rbac-repair/accept-open-access": "A test cluster"}
    plane.apply(
        admin("break-glass"),
        holder("sudo", rule("impersonate", "users groups"), subject=user("oncall")),
        binding("operators", "cluster-admin", group("ops")),
        admin("mine", "me"),
        admin("dns", COREDNS),
        admin("driver", account("csi", "kube-system")),
        binding("joining", "system:node-bootstrapper", group("system:bootstrappers")),
        admin("open", account("default"), annotations=accepted),
        holder("just-made", rule("list", "pods"), subject=user("new")),
        holder("tight", rule("list", "secrets"), subject=user(B)),
        admin("watcher", labels={"app.kubernetes.io/name": "rbac-repair"}),
    )
    work = (lists("jo", groups=["ops"]), lists("me"), allowed(B, "list", "/api/v1/secrets"))
    log, mark = day_log(tmp_path, *work, allowed(account("break-glass"), "get", "/api")), plane.mark()
    report = run(narrow, plane, all_bindings=True, audit_log=log, kubeconfig=plane.kubeconfig_for("me"))
    assert (report.ok, plane.writes_since(mark, "me")) == (True, [])
    assert {name: state.removeprefix("skipped ") for name, state in states(report).items()} == {
        "break-glass": "it may be an admin's way in for emergencies",
        "sudo": "it may be an admin's way in for emergencies",
        "operators": "it makes people admins",
        "mine": "it makes you an admin",
        "dns": "a component uses it",
        "driver": "the cluster's own programs may use it",
        "joining": "the cluster's own programs may use it",
        "open": "it is accepted as open access",
        "just-made": "it is too new to call unused",
    }
    named = run(narrow, plane, binding=["break-glass", "just-made"], audit_log=log, dry_run=True)
    assert set(states(named).values()) == {"ready"}


def test_no_set_of_bindings_locks_out_the_caller_or_the_clusters_admin(plane, tmp_path):
    admins = group("kubeadm:cluster-admins")
    plane.apply(admin("mine-1", "me"), admin("mine-2", "me"), role("kubeadm:get-nodes"))
    plane.apply(binding(name, "cluster-admin", admins) for name in ("theirs-1", "theirs-2"))
    names, log = ["mine-1", "mine-2", "theirs-1", "theirs-2"], day_log(tmp_path)
    report = run(narrow, plane, binding=names, audit_log=log, kubeconfig=plane.kubeconfig_for("me"))
    assert (codes(report), present(plane, *names)) == ({"removal-refused", "lock-out"}, ["mine-2", "theirs-2"])


def test_the_caller_keeps_what_it_takes_to_put_back_another_binding(plane, tmp_path):
    plane.apply(
        holder("writer", {**rule("get list create update delete", "*"), "apiGroups": ["*"]}, subject=user("me")),
        holder("watching", rule("watch", "pods"), subject=user("me")),
        holder("theirs", rule("watch", "pods"), subject=user(A)),
    )
    options = {"audit_log": day_log(tmp_path), "kubeconfig": plane.kubeconfig_for("me"), "dry_run": True}
    report = run(narrow, plane, binding=["watching", "theirs"], **options)
    assert states(report) == {"theirs": "ready", "watching": "stopped removal-refused"}


def test_one_that_fails_is_put_back_alone_and_a_signal_puts_back_all(plane, tmp_path):
    """The proxy stands in for an authorizer that comes before RBAC, and for a webhook."""
    plane.apply(admin("a"), admin("b"), admin("c"))
    options = {"all_bindings": True, "audit_log": day_log(tmp_path, lists(A), lists(B), lists(C))}

    def interrupt(exchange):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
        faults.pass_on(exchange)

    with (
        faults.FaultyProxy(plane, lambda call: interrupt if is_removal(call, "b") else None) as proxy,
        pytest.raises(KeyboardInterrupt),
    ):
        run(narrow, plane, kubeconfig=proxy.kubeconfig, **options)
    assert (sum(map(is_removal, proxy.calls)), present(plane, "a", "b", "c")) == (3, ["a", "b", "c"])
    assert not [name for name in our_names(plane) if "probation" in name]
    plane.api.delete(f"{RBAC}/clusterrolebindings/c")
    assert states(run(narrow, plane, dry_run=True, **options)) == {"a": "ready", "b": "ready"}
    plane.apply(admin("c"))

    def refuse_b(exchange):
        if exchange.body["spec"].get("user") == B and any(map(is_removal, proxy.calls)):
            return exchange.answer(201, {"status": {"allowed": False}})
        return faults.pass_on(exchange)

    def guard_c(exchange):
        exchange.answer(400, {"kind": "Status", "message": 'admission webhook "guard.example.com" denied the request'})

    def choose(call):
        return guard_c if is_removal(call, "c") else refuse_b if "/subjectaccess" in call.path else None

    with faults.FaultyProxy(plane, choose) as proxy:
        report = run(narrow, plane, kubeconfig=proxy.kubeconfig, **options)
    assert states(report) == {"a": "narrowed", "b": "stopped unverified", "c": "stopped admission"}
    assert (present(plane, "a", "b", "c"), len(backup_names(plane))) == (["b", "c"], 1)
    assert run(undo, plane, allow_risky=True).ok
    assert (present(plane, "a"), our_names(plane)) == (["a"], set())


@pytest.mark.matrix
def test_a_run_that_was_killed_among_its_removals_is_finished_only_whole(plane, tmp_path):
    plane.apply(admin("a"), admin("b"), admin("c"))
    log = day_log(tmp_path, lists(A), lists(B), lists(C))
    both_gone = threading.Barrier(2, action=lambda: process.kill())

    def remove_and_wait(exchange):
        exchange.forward()
        both_gone.wait(30)

    def choose(call):
        return (faults.drip if is_removal(call, "c") else remove_and_wait) if is_removal(call) else None

    with faults.FaultyProxy(plane, choose) as proxy:
        words = ["narrow", "--all", "--audit-log", log, "--yes", "--kubeconfig", proxy.kubeconfig]
        process = subprocess.Popen([sys.executable, "-m", "rbac_repair", *words], stdout=subprocess.DEVNULL)
        assert process.wait(120) == -signal.SIGKILL
    assert present(plane, "a", "b", "c") == ["c"]

    assert codes(run(narrow, plane, binding=["a", "c"], audit_log=log)) == {"unfinished-reset"}
    newer = day_log(tmp_path, lists(A, "secrets"), lists(B), lists(C), name="newer.log")
    assert set(states(run(narrow, plane, all_bindings=True, audit_log=newer)).values()) == {"stopped omitted"}
    done = run(narrow, plane, all_bindings=True, audit_log=log)
    assert (done.ok, states(done), len(backup_names(plane))) == (True, dict.fromkeys("abc", "narrowed"), 1)


def test_without_a_watcher_a_second_run_gives_back_until_undo(plane, tmp_path):
    plane.apply(admin("a"), admin("b"), admin("c"))
    log = day_log(tmp_path, lists(A), lists(B), lists(C))
    first = run(narrow, plane, binding=["a", "b"], audit_log=log)
    assert [each.details["watchers"] for each in first.findings if each.code == "probation"] == [[]]
    assert run(narrow, plane, binding="c", audit_log=log, probation=0).ok

    refusals = [event(who, "list", f"{HERE}/{what}") for who in (A, B, C) for what in ("services", "secrets")]
    newer, mark = day_log(tmp_path, *refusals, name="newer.log"), plane.mark()
    assert "given-back" in codes(run(narrow, plane, binding="a", audit_log=newer, dry_run=True), "info")
    assert codes(run(narrow, plane, binding="a", audit_log=newer, confirm=lambda _: False)) == {"declined"}
    assert plane.writes_since(mark) == []

    def given_back(**options):
        assert run(narrow, plane, audit_log=newer, **options).ok
        return [who for who in (A, B, C) if may_list(plane, who, "services")]

    assert given_back(binding="a") == [A]
    assert given_back(all_bindings=True) == [A, B]
    assert not may_list(plane, A, "secrets")
    assert run(undo, plane, binding="a", allow_risky=True).ok
    plane.api.delete(f"{RBAC}/clusterrolebindings/a")
    assert given_back(all_bindings=True) == [B]


@pytest.mark.matrix
def test_the_plan_is_a_line_for_each_binding_and_yaml_is_the_change_to_commit(plane, tmp_path):
    names = [f"app-{number}" for number in range(30)]
    plane.apply(*map(admin, names), admin("charted", labels=HELM))
    work = [lists(account(name), "secrets" if name.endswith("0") else "pods") for name in (*names, "charted")]
    words = ("narrow", "--all", "--audit-log", day_log(tmp_path, *work), "--dry-run")
    text, as_json, as_yaml = (
        command(*words, "-o", each, kubeconfig=plane.kubeconfig).stdout for each in ("text", "json", "yaml")
    )
    assert text.startswith("27 of 31 bindings would be replaced")
    assert len(text.splitlines()) < len(names) + 25
    assert len(json.loads(as_json)["changes"]) == 27 * 5

    to_commit = as_yaml.partition("\n---\n# These replace")[0]
    assert to_commit.startswith("# ClusterRoleBinding charted is managed by Helm. Add the objects below")
    plane.apply(*yaml.safe_load_all(to_commit))
    plane.api.delete(f"{RBAC}/clusterrolebindings/charted")
    plane.settle()
    assert (may_list(plane, account("charted")), len(list(yaml.safe_load_all(as_yaml)))) == (True, 28 * 4)


def test_the_plan_for_one_binding_of_many_accounts_is_a_line_for_each(plane, tmp_path):
    plane.apply(wide_binding())
    log = day_log(tmp_path, *(lists(account(f"app-{number}")) for number in range(100)))
    plan = run(narrow, plane, binding=WIDE, audit_log=log, dry_run=True)
    assert (len(kept(plan)), len(format_report(plan).splitlines()) < 125) == (100, True)


@pytest.mark.parametrize("options", [{}, {"binding": "a", "all_bindings": True}, {"binding": "a", "probation": "soon"}])
def test_it_takes_names_or_all_and_a_duration(plane, options):
    with pytest.raises(InputError, match=r"Name|not a duration"):
        run(narrow, plane, **options)
