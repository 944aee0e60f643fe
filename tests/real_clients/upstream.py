"""The permissions that each client's makers give it."""

from rbac_repair.model.permission import Permission
from real_clients.sites import GROUP

_READ = "get list watch"
# The accounts in kube-system to which the server binds its system:controller:* roles.
_CONTROLLER_ACCOUNTS = {
    "deployments": ("deployment-controller", "replicaset-controller"),
    "jobs": ("job-controller", "cronjob-controller"),
    "sets": ("statefulset-controller", "daemon-set-controller"),
    "endpoints": ("endpoint-controller", "endpointslice-controller"),
    "volumes": ("persistent-volume-binder", "pv-protection-controller", "pvc-protection-controller"),
}
# Verbs, API group, and resources or paths.
_DOCUMENTED = {
    # From kubernetes/coredns.yaml.sed in coredns/deployment.
    "coredns": (
        ("list watch", "", "endpoints namespaces pods services"),
        ("list watch", "discovery.k8s.io", "endpointslices"),
    ),
    # From documentation/examples/rbac-setup.yml. Ingresses count once, in the group that is still served.
    "prometheus": (
        (_READ, "", "endpoints nodes nodes/metrics pods services"),
        (_READ, "networking.k8s.io", "ingresses"),
        ("get", "", "/metrics /metrics/cadvisor"),
    ),
    # From the reference's kubernetes-crd-rbac.yml, less Traefik's own kinds, whose provider is off here,
    # and less the group `extensions`, which is no longer served.
    "traefik": (
        (_READ, "", "configmaps nodes secrets services"),
        ("get", "", "pods"),
        ("list watch", "discovery.k8s.io", "endpointslices"),
        (_READ, "networking.k8s.io", "ingressclasses ingresses"),
        ("update", "networking.k8s.io", "ingresses/status"),
    ),
    # From the example in kopf's page on deployment, with this operator's kind and children in place of the example's.
    "kopf": (
        ("get list patch watch", "kopf.dev", "clusterkopfpeerings kopfpeerings"),
        ("list watch", "apiextensions.k8s.io", "customresourcedefinitions"),
        ("list watch", "", "namespaces"),
        ("create patch", "admissionregistration.k8s.io", "mutatingwebhookconfigurations"),
        ("create patch", "admissionregistration.k8s.io", "validatingwebhookconfigurations"),
        ("create", "", "events"),
        ("list patch watch", GROUP, "sites"),
        ("patch", GROUP, "sites/status"),
        ("create patch", "", "configmaps"),
        ("create delete", "", "services"),
    ),
}


def upstream_of(name, policy):
    """The permissions of the client with this name, or None if it has no upstream role."""
    if name == "scheduler":
        return policy.held_by("system:kube-scheduler")
    if name in _CONTROLLER_ACCOUNTS:
        election = {each for each in policy.held_by("system:kube-controller-manager") if each.resource == "leases"}
        accounts = (f"system:serviceaccount:kube-system:{account}" for account in _CONTROLLER_ACCOUNTS[name])
        return election.union(*map(policy.held_by, accounts))
    if name in _DOCUMENTED:
        return {
            Permission(verb, path=target) if target.startswith("/") else Permission(verb, group, target)
            for verbs, group, targets in _DOCUMENTED[name]
            for verb in verbs.split()
            for target in targets.split()
        }
    return None
