"""Bindings that have been removed under probation, and refusals that are made up to order."""

from collections import Counter
from dataclasses import replace

import rbac_repair
from rbac_objects import binding
from rbac_repair.changes.probation import store
from rbac_repair.changes.probation.findings import check_probations
from rbac_repair.changes.probation.giving_back import give_back
from rbac_repair.changes.requests.filing import read_queue
from rbac_repair.model.objects import Ref
from rbac_repair.model.permission import Permission, expand
from rbac_repair.model.subject import Subject
from rbac_repair.usage.pure.event import AuditEvent
from scenes import RBAC, run

APP = "system:serviceaccount:web:app"
GIVEN_BACK = "labelSelector=rbac-repair/purpose=given-back"
RECORDS = "/api/v1/namespaces/kube-system/configmaps?labelSelector=rbac-repair/purpose=probation"
ANCHORS = f"{RBAC}/clusterroles?labelSelector=rbac-repair/purpose=probation"


def namespaces(*names):
    return [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in names]


def bound(*subjects, to="cluster-admin", name="wide", **options):
    return binding(*map(Subject.parse, subjects or [APP]), to=to, name=name, **options)


def begin(plane, *bindings, seconds=3600, kubeconfig=None):
    with rbac_repair.connect(kubeconfig or plane.kubeconfig) as cluster:
        store.begin(cluster, bindings, cluster.read_policy(), seconds=seconds, backup="rbac-repair-backup-1")


def removed(plane, *bindings, **options):
    """A stand-in for `narrow`: the bindings, which do not exist, are under probation. It makes web and shop."""
    plane.apply(namespaces("web", "shop"))
    begin(plane, *bindings, **options)


def end(plane, *bindings):
    with rbac_repair.connect(plane.kubeconfig) as cluster:
        store.end(cluster, [*map(Ref.of, bindings)])
    plane.settle()


def refusal(user=APP, verb="get", resource="pods", namespace="web", name="", groups=(), path=""):
    """`resource` is as in "deployments.apps/scale"."""
    resource, slash, subresource = resource.partition("/")
    resource, _, group = resource.partition(".")
    permission = Permission(verb, group, resource + slash + subresource, name, namespace)
    request = (Permission(verb, path=path) if path else permission).request(Subject.of_user(user))
    return AuditEvent(replace(request, groups=(*groups, *request.groups)), "denied")


def give(plane, *events, **options):
    return run(give_back, plane, refused=Counter(events), **options)


def given(plane):
    """What each subject holds through the roles that were given back, as text."""
    return {str(subject): sorted(map(str, held)) for subject, held in given_permissions(plane).items()}


def given_permissions(plane):
    found = {}
    for kind in ("clusterrole", "role"):
        roles, bindings = (plane.api.get(f"{RBAC}/{kind}{end}?{GIVEN_BACK}")["items"] for end in ("s", "bindings"))
        rules = {Ref.of(each)[1:]: each["rules"] for each in roles}
        for each in bindings:
            place = Ref.of(each).namespace
            for entry in each["subjects"]:
                held = found.setdefault(Subject.of_entry(entry), set())
                held |= expand(rules[place, each["roleRef"]["name"]], place)
    return found


def pending(plane):
    """What each subject was refused and waits for, as text."""
    found = {}
    with rbac_repair.connect(plane.kubeconfig) as cluster:
        for request in read_queue(cluster).pending.values():
            found.setdefault(str(request.subject), set()).update(map(str, request.refused))
    return found


def checked(plane, kubeconfig=None):
    with rbac_repair.connect(kubeconfig or plane.kubeconfig) as cluster:
        return check_probations(cluster, cluster.read_policy())


def reasons(report):
    return {each.details["reason"] for each in report.findings if each.code == "not-given-back"}
