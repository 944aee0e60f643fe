"""Taking back one run after another, and what stops a reset or an uninstall."""

import shlex

import rbac_repair
from audit_samples import ticks, write_log
from narrow_scenes import day_log
from scenes import (
    COREDNS,
    binding,
    codes,
    command,
    delete,
    group_workaround,
    install_kube_system,
    reads_secrets,
    run,
    user,
)


def printed_undo(done):
    return shlex.split(done.stdout.partition("To revert this, run: rbac-repair ")[2].partition("\n")[0])


def test_undo_steps_back_run_by_run(plane):
    names = ("system:kube-dns", "system:kubelet-api-admin")
    for name in names:
        delete(plane, f"clusterroles/{name}")
        run(rbac_repair.reset_roles, plane)
    undone = [[change.name for change in run(rbac_repair.undo, plane).changes] for _ in range(3)]
    assert undone == [[names[1]], [names[0]], []]


def test_the_printed_line_undoes_its_own_run(plane, tmp_path):
    group_workaround(plane)
    plane.apply(binding("jo", "cluster-admin", user("jo")))
    reset = command("reset-roles", "--yes", kubeconfig=plane.kubeconfig)
    command("narrow", "jo", "--audit-log", day_log(tmp_path), "--yes", kubeconfig=plane.kubeconfig)
    assert command(*printed_undo(reset), "--yes").returncode == 0
    plane.settle()
    assert (reads_secrets(plane), plane.allowed("jo", "list", "pods")) == (True, False)


def test_a_node_that_is_down_can_be_passed_over_by_a_person(plane):
    group_workaround(plane)
    plane.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "down"}})
    assert "workaround-kept" in codes(run(rbac_repair.reset_roles, plane))
    report = run(rbac_repair.reset_roles, plane, despite="workaround-kept")
    assert (report.ok, "workaround-kept" in codes(report, "warning"), reads_secrets(plane)) == (True, True, False)


def test_uninstall_leaves_the_roles_that_components_need(plane):
    install_kube_system(plane)
    run(rbac_repair.repair, plane)
    mark = plane.mark()
    done = command("uninstall", "--yes", kubeconfig=plane.kubeconfig)
    assert (done.returncode, plane.writes_since(mark), "--despite=would-break" in done.stdout) == (1, [], True)
    assert done.stdout.count("nodes can no longer get namespaces") == 1
    assert run(rbac_repair.uninstall, plane, despite="would-break").ok
    assert not plane.allowed(COREDNS, "watch", "services")


def test_uninstall_keeps_the_only_copy_of_a_narrowed_binding(plane, tmp_path):
    plane.apply(binding("jo", "cluster-admin", user("jo")))
    assert run(lambda cluster: rbac_repair.narrow(cluster, "jo", audit_log=day_log(tmp_path)), plane).ok
    stopped = command("uninstall", "--yes", kubeconfig=plane.kubeconfig)
    assert (stopped.returncode, "[backup" in stopped.stdout) == (1, True)
    assert command(*printed_undo(stopped), "--yes").returncode == 0
    assert run(rbac_repair.uninstall, plane).ok


def test_a_reset_takes_nothing_away_on_an_old_log(plane, tmp_path):
    group_workaround(plane)
    old = write_log(tmp_path, ticks(9625, 9600))
    assert (codes(run(rbac_repair.reset_roles, plane, audit_log=old)), reads_secrets(plane)) == ({"old-log"}, True)
    assert run(rbac_repair.reset_roles, plane, audit_log=write_log(tmp_path, ticks(1, 0))).ok
