"""Sets of permissions from which it is one step to cluster-admin."""

from __future__ import annotations

from collections.abc import Collection

from rbac_repair.model.objects import HOME
from rbac_repair.model.permission import Permission, uncovered
from rbac_repair.model.subject import ACCOUNTS, RBAC_GROUP, Subject
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.risks.table import risk_of

_WORKLOADS = {"": "pods", "apps": "deployments daemonsets statefulsets replicasets", "batch": "jobs cronjobs"}


def why_near_admin(permissions: Collection[Permission]) -> list[str]:
    """Each way there, as words that follow "it can"."""
    # Every way below is cluster-wide or in HOME, and a large install has most of its permissions elsewhere.
    permissions = [each for each in permissions if each.namespace in ("", HOME)]

    def can(verbs: str, group: str, resources: str, namespace: str = "") -> bool:
        """Whether it has one of the verbs for at least one name."""
        return any(
            each._replace(name="").covers(Permission(verb, group, resource, namespace=namespace))
            for each in permissions
            for verb in verbs.split()
            for resource in resources.split()
        )

    def can_on_all(verb: str, group: str, resource: str, name: str = "", namespace: str = "") -> bool:
        return not uncovered([Permission(verb, group, resource, name, namespace)], permissions)

    ways = {
        "do anything": can_on_all("*", "*", "*"),
        "write ClusterRoles with any rules": can("escalate", RBAC_GROUP, "clusterroles"),
        "bind cluster-admin": can_on_all("bind", RBAC_GROUP, "clusterroles", "cluster-admin"),
        "impersonate anyone": any(can_on_all("impersonate", "", who) for who in ("users", "serviceaccounts")),
        f"read every Secret in {HOME}": any(can_on_all(verb, "", "secrets", "", HOME) for verb in ("get", "list")),
        f"get tokens of the accounts in {HOME}": can_on_all("create", "", "serviceaccounts/token", "", HOME),
        f"run pods in {HOME}": any(can("create patch update", *each, HOME) for each in _WORKLOADS.items()),
        f"run commands in the pods of {HOME}": can("get create", "", "pods/exec pods/attach", HOME),
        "get a client certificate for any node": can(
            "create", "certificates.k8s.io", "certificatesigningrequests/nodeclient"
        ),
        "run commands on every node": can_on_all("get", "", "nodes/proxy"),
        "rewrite every object through a webhook": can(
            "create patch update", "admissionregistration.k8s.io", "mutatingwebhookconfigurations"
        ),
    }
    found = [way for way, is_open in ways.items() if is_open]
    return found[:1] if ways["do anything"] else found


def powerful_accounts(policy: Policy, namespace: str) -> list[Subject]:
    """The namespace's service accounts that hold a risky permission outside it."""
    group = Subject("Group", f"{ACCOUNTS}:{namespace}")
    return sorted(
        {
            grant.subject
            for grant in policy.grants()
            if (grant.subject.namespace == namespace or grant.subject == group)
            and grant.binding.namespace != namespace
            and any(map(risk_of, policy.granted(grant)))
        }
    )
