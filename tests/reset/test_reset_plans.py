"""The plans of reset-roles and undo, on recorded default roles and with no cluster."""

from dataclasses import replace

import pytest

from component_workloads import controller, coredns, look
from rbac_repair import Request
from rbac_repair.access.recorded_tables import recorded_defaults
from rbac_repair.changes.backups.pure.record import Backup
from rbac_repair.changes.backups.pure.undo_plan import plan_undo, unsafe_access
from rbac_repair.components.pure.gaps import component_needs
from rbac_repair.diagnosis.pure.stale import plan_prune
from rbac_repair.features.reset.pure.kubelets import Kubelets
from rbac_repair.features.reset.pure.reset_plan import Reset
from rbac_repair.model.mode import ObservedMode
from rbac_repair.model.objects import Ref, make_binding, make_role, subjects_of
from rbac_repair.model.permission import Permission, expand
from rbac_repair.model.plan import Write, net_writes
from rbac_repair.model.subject import ALL_NODES, Identity, Subject
from rbac_repair.rbac.defaults.damage import plan_restore
from rbac_repair.rbac.evaluation.effects import simulate

DEFAULTS = recorded_defaults("1.34")
PRISTINE = DEFAULTS.policy
ENFORCING = ObservedMode(name="RBAC,Node", source="probes", rbac_loaded=True, refuses=True, node=True)
INSTALLED = look(controller(account="calico-kube-controllers"), coredns(account="coredns")).installations
HEALTHY = PRISTINE.with_objects(obj for each in INSTALLED for obj in each.objects)
JO, N1 = Subject("User", "jo"), Subject("User", "system:node:n1")
EXTRA = Permission("delete", "", "limitranges")


def role(name):
    return Ref("ClusterRole", "", name)


def binding(name):
    return Ref("ClusterRoleBinding", "", name)


def bound(policy, name, to, *subjects):
    return policy.with_objects([make_binding(name, role(to), subjects)])


def edited(policy, ref, **fields):
    return policy.with_objects([{**policy.objects[ref], **fields}])


def extended(policy, ref):
    return edited(policy, ref, rules=[*policy.rules(ref), *make_role("extra", [EXTRA])["rules"]])


def plan_all(policy, **facts):
    usual = {
        "installations": INSTALLED,
        "needs": component_needs(INSTALLED, DEFAULTS),
        "defaults": DEFAULTS,
        "mode": ENFORCING,
        "caller": Identity("admin", ("system:masters",)),
        "running": frozenset(),
        "overlooked": False,
        "all_defaults": False,
        "prune": False,
        "kubelets": Kubelets(renewing=["n1"]),
    }
    return Reset(**usual | facts).plan_all(policy)


def done(writes):
    return [(write.action, write.ref) for write in net_writes(writes)]


def codes(plan):
    return {(finding.code, finding.severity) for finding in plan.findings}


def node_may(policy, verb, resource):
    return policy.allows(Request(user=N1.name, groups=("system:nodes",), verb=verb, resource=resource))


WORKAROUND = bound(PRISTINE, "nodes", "system:node", ALL_NODES)


def test_a_healthy_cluster_gets_no_write_whatever_the_flags():
    plan = plan_all(HEALTHY, all_defaults=True, prune=True)
    assert (done(plan.writes), plan.findings) == ([], ())


def test_nodes_get_the_narrow_role_before_they_lose_the_wide_one_and_any_stop_can_be_finished():
    writes = plan_all(WORKAROUND).writes
    for count in range(len(writes) + 1):
        stopped = simulate(WORKAROUND, writes[:count])
        assert node_may(stopped, "list", "secrets") or node_may(stopped, "get", "namespaces"), count
        finished = simulate(stopped, plan_all(stopped).writes)
        assert (node_may(finished, "list", "secrets"), node_may(finished, "get", "namespaces")) == (False, True), count
        assert binding("nodes") not in finished.objects
    assert done(plan_all(finished).writes) == []


@pytest.mark.parametrize(
    "facts",
    [
        {"mode": replace(ENFORCING, name="AlwaysAllow", rbac_loaded=False, refuses=False)},
        {"mode": replace(ENFORCING, refuses=False)},
        {"mode": replace(ENFORCING, node=False)},
        {"mode": replace(ENFORCING, node=None)},
        {"mode": replace(ENFORCING, uncertainty="the servers disagree")},
        {"kubelets": Kubelets(renewing=["n1"], down=["n2"])},
    ],
)
def test_nodes_stay_bound_where_nothing_could_show_that_they_work_without(facts):
    plan = plan_all(WORKAROUND, **facts)
    assert ("workaround-kept", "error") in codes(plan)
    assert binding("nodes") not in {write.ref for write in plan.writes}


def test_others_in_a_binding_of_nodes_stay():
    policy = bound(HEALTHY, "mixed", "system:node", N1, JO)
    assert subjects_of(simulate(policy, plan_all(policy).writes).objects[binding("mixed")]) == [JO]


def test_a_wrong_default_binding_is_replaced_unless_the_caller_lives_on_it_or_the_mode_is_unknown():
    policy = bound(HEALTHY, "system:node-proxier", "cluster-admin", Subject("User", "system:kube-proxy"))
    assert done(plan_all(policy).writes) == [("replace", binding("system:node-proxier"))]
    for facts in ({"caller": Identity("system:kube-proxy", ())}, {"mode": replace(ENFORCING, uncertainty="unsure")}):
        plan = plan_all(policy, **facts)
        assert (done(plan.writes), codes(plan)) == ([], {("removal-refused", "error")})


def test_restore_puts_back_the_core_defaults_and_the_others_only_if_asked():
    core, other = role("system:kube-dns"), role("system:controller:job-controller")
    policy = PRISTINE.without([core, other, binding(core.name)])
    wanted = [("create", core), ("create", binding(core.name))]
    assert done(plan_restore(policy, DEFAULTS, everything=False).writes) == wanted
    assert set(done(plan_restore(policy, DEFAULTS, everything=True).writes)) == {*wanted, ("create", other)}


def test_restore_cuts_back_only_system_node_and_only_on_a_recorded_version():
    policy = extended(extended(PRISTINE, role("system:node")), role("system:node-proxier"))
    plan = plan_restore(policy, DEFAULTS, everything=True)
    [write] = plan.writes
    assert (write.ref, codes(plan)) == (role("system:node"), {("extra-kept", "warning")})
    assert expand(write.after["rules"]) == expand(PRISTINE.rules(write.ref))
    assert plan_restore(policy, recorded_defaults("1.99"), everything=True).writes == ()


@pytest.mark.parametrize(
    "marks",
    [
        {"annotations": {"rbac.authorization.kubernetes.io/autoupdate": "false"}},
        {"labels": {"app.kubernetes.io/managed-by": "Helm"}},
        {"annotations": {"argocd.argoproj.io/tracking-id": "x"}},
        {"ownerReferences": [{"kind": "Addon", "name": "dns"}]},
    ],
)
def test_restore_leaves_what_someone_else_manages(marks):
    policy = edited(PRISTINE, role("system:kube-dns"), rules=[], metadata={"name": "system:kube-dns", **marks})
    plan = plan_restore(policy, DEFAULTS, everything=False)
    assert (plan.writes, codes(plan)) == ((), {("kept", "warning")})


@pytest.mark.parametrize("subject", [ALL_NODES, JO])
def test_restore_gives_system_node_no_rule_while_anyone_is_bound_to_it(subject):
    policy = bound(edited(PRISTINE, role("system:node"), rules=[]), "someone", "system:node", subject)
    plan = plan_restore(policy, DEFAULTS, everything=False)
    assert (plan.writes, codes(plan)) == ((), {("kept", "warning")})


def with_leftovers(policy):
    ours = make_role("rbac-repair:gone", [EXTRA], purpose="component")
    return policy.with_objects(
        [
            ours,
            make_binding("rbac-repair:gone", Ref.of(ours), [JO], purpose="component"),
            make_role("rbac-repair:unlabelled", [EXTRA]),
            make_role("rbac-repair:granted", [EXTRA], purpose="grant"),
        ]
    )


def test_prune_deletes_only_our_component_objects_and_bindings_first():
    wanted = [("delete", binding("rbac-repair:gone")), ("delete", role("rbac-repair:gone"))]
    assert done(plan_prune(with_leftovers(HEALTHY), INSTALLED)) == wanted
    assert done(plan_all(with_leftovers(HEALTHY), prune=True).writes) == wanted
    assert done(plan_all(with_leftovers(HEALTHY)).writes) == []


def test_prune_cuts_back_to_the_template_and_adds_nothing():
    ref = role("rbac-repair:coredns")
    kept = HEALTHY.rules(ref)[:1]
    assert expand(kept) < expand(HEALTHY.rules(ref))
    [write] = plan_prune(extended(edited(HEALTHY, ref, rules=kept), ref), INSTALLED)
    assert (write.ref, expand(write.after["rules"])) == (ref, expand(kept))


def test_prune_removes_nothing_that_an_unknown_workload_may_live_on():
    policy = with_leftovers(HEALTHY)
    assert plan_prune(policy, [*INSTALLED, replace(INSTALLED[0], objects=())]) == ()
    for facts in ({"overlooked": True}, {"running": frozenset([JO])}):
        plan = plan_all(policy, prune=True, **facts)
        assert (done(plan.writes), codes(plan)) == ([], {("kept", "warning")})


def test_undo_takes_back_a_reset_stopped_at_any_write_and_keeps_our_roles():
    writes = plan_all(WORKAROUND).writes
    backup = Backup().extended(writes)
    for count in range(len(writes) + 1):
        stopped = simulate(WORKAROUND, writes[:count])
        plan = plan_undo(stopped, backup)
        undone = simulate(stopped, plan.writes)
        assert plan.findings == ()
        assert {write.ref for write in plan.writes} <= {binding("nodes")}
        assert subjects_of(undone.objects[binding("nodes")]) == [ALL_NODES]
        assert plan_undo(undone, backup).writes == ()
    assert unsafe_access(stopped, plan.writes)


def test_undo_leaves_an_object_that_was_edited_since_but_not_one_that_was_reordered():
    ref = role("system:node")
    backup = Backup().extended([Write(extended(PRISTINE, ref).objects[ref], PRISTINE.objects[ref])])
    plan = plan_undo(edited(PRISTINE, ref, rules=[]), backup)
    assert (plan.writes, codes(plan)) == ((), {("changed-since", "error")})

    reordered = edited(PRISTINE, ref, rules=PRISTINE.rules(ref)[::-1])
    plan = plan_undo(reordered, backup)
    assert (done(plan.writes), unsafe_access(reordered, plan.writes)) == ([("update", ref)], [])


@pytest.mark.parametrize(
    "restored",
    [
        make_binding("back", role("cluster-admin"), [JO]),
        make_binding("back", role("system:kube-dns"), [Subject("Group", "system:authenticated")]),
        make_role("back", [Permission("list", "", "secrets")]),
        {**make_role("back", []), "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}]}},
    ],
    ids=["admin", "everyone", "unbound secrets", "aggregation"],
)
def test_undo_sees_each_kind_of_hole(restored):
    assert unsafe_access(PRISTINE, [Write(None, restored)])
