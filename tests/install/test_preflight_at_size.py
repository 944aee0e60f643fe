"""Preflight's calls do not grow with the manifest."""

import rbac_repair
from installing import USER, granted
from rbac_repair.access.live import Cluster
from rbac_repair.manifests import cluster_answers as asking
from rbac_repair.model.permission import Permission
from rbac_repair.model.subject import Subject
from rbac_repair.proposals.least_roles import least_roles
from rbac_repair.rbac.evaluation.policy import Policy


def applications(count):
    return [
        {"apiVersion": "v1", "kind": kind, "metadata": {"name": f"app-{number}", "namespace": namespace}}
        for number in range(count)
        for kind, namespace in (("ConfigMap", "default"), ("Secret", f"team-{number}"))
    ]


def counted(plane, manifests, caller=None):
    mark = plane.mark()
    with rbac_repair.connect(plane.kubeconfig_for(caller) if caller else plane.kubeconfig) as cluster:
        report = rbac_repair.preflight(cluster, manifests, subject=USER)
        return report, len(plane.events_since(mark, *filter(None, [caller])))


def give(plane, subject, *permissions):
    plane.apply(least_roles(Subject("User", subject), permissions, subject))


def test_ten_times_the_objects_take_no_more_calls_and_give_the_servers_answers(plane, monkeypatch):
    monkeypatch.setattr(asking, "MOST_REVIEWS", 20)
    give(plane, USER, Permission("get", "", "secrets"), Permission("patch", "", "configmaps", "app-7", "default"))
    give(plane, "auditor", Permission("list", "rbac.authorization.k8s.io", "*"))
    give(plane, "reviewer", Permission("create", "authorization.k8s.io", "*"))
    plane.apply(applications(30)[::2])

    (small, few), (_, many) = (counted(plane, applications(count)) for count in (30, 300))
    assert 0 < many <= few + 5 < 100
    assert counted(plane, applications(300), "auditor")[1] < 100
    evidence = [each.evidence for each in small.findings if each.code == "missing-permission"]
    assert set(evidence) == {"confirmed", "predicted"}
    assert "sampled" in {each.code for each in small.findings}

    unreadable = counted(plane, applications(30), "reviewer")[0]
    assert {each.evidence for each in unreadable.findings if each.code == "missing-permission"} == {"confirmed"}

    # A stand-in for another authorizer: the server allows what the policy that is read does not.
    monkeypatch.setattr(Cluster, "read_policy", lambda _: Policy({}))
    monkeypatch.setattr(asking, "_MOST_READS", 1000)
    one_by_one = counted(plane, applications(30))[0]
    assert "sampled" not in {each.code for each in one_by_one.findings}
    assert granted(one_by_one.objects) == granted(small.objects)
    assert Permission("create", "", "configmaps", "", "default") not in granted(small.objects)
