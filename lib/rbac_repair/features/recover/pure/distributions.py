"""Where each distribution keeps its controller manager's flags and its admin's kubeconfigs."""

from __future__ import annotations

from typing import NamedTuple


class Distribution(NamedTuple):
    """Paths start from the machine's root."""

    server_flags: str
    controller_flags: str
    kubeconfigs: tuple[str, ...]
    """Those that it writes, the admin's everyday one first."""
    kubectl: str
    renewal: str
    """A sentence on how it gives the admin new credentials."""
    client_ca_key: str = ""
    """Where it keeps the key of an authority for clients alone, which its controller manager is not given."""


_SELF_MADE = "Have whoever holds the key of the API server's --client-ca-file sign a new certificate."
UNKNOWN = Distribution("", "", (), "kubectl", _SELF_MADE)
DISTRIBUTIONS = (
    Distribution(
        "var/snap/kube-apiserver/current/args",
        "var/snap/kube-controller-manager/current/args",
        ("root/.kube/config",),
        "kubectl",
        "Charmed Kubernetes gives out a new kubeconfig with: juju run kubernetes-control-plane/leader get-kubeconfig",
    ),
    Distribution(
        "var/snap/k8s/common/args/kube-apiserver",
        "var/snap/k8s/common/args/kube-controller-manager",
        ("etc/kubernetes/admin.conf",),
        "k8s kubectl",
        "Canonical Kubernetes renews this machine's certificates with: k8s refresh-certs --expires-in 1y",
        "etc/kubernetes/pki/client-ca.key",
    ),
    Distribution(
        "etc/kubernetes/manifests/kube-apiserver.yaml",
        "etc/kubernetes/manifests/kube-controller-manager.yaml",
        ("etc/kubernetes/admin.conf", "etc/kubernetes/super-admin.conf"),
        "kubectl",
        "Where the authority's key is, kubeadm renews the admin's certificate with: kubeadm certs renew admin.conf",
    ),
    Distribution(
        "var/snap/microk8s/current/args/kube-apiserver",
        "var/snap/microk8s/current/args/kube-controller-manager",
        ("var/snap/microk8s/current/credentials/client.config",),
        "microk8s kubectl",
        "MicroK8s replaces its authority and all certificates, after which other nodes must join again, with:"
        " microk8s refresh-certs --cert ca.crt",
    ),
)
