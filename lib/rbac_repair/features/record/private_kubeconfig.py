"""An environment in which a program finds one kubeconfig, and no other way to a cluster."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rbac_repair.model.objects import Obj

# What client libraries, Helm and Terraform's provider prefer to a kubeconfig, credentials among it.
_OVERRIDES = (
    *("KUBERNETES_MASTER", "KUBERNETES_SERVICE_", "HELM_KUBE", "K8S_AUTH_"),
    *(
        "KUBE_CONFIG_",
        "KUBE_CTX",
        "KUBE_HOST",
        "KUBE_TOKEN",
        "KUBE_USER",
        "KUBE_PASSWORD",
        "KUBE_CLIENT_",
        "KUBE_CLUSTER_",
    ),
)


@contextmanager
def environment_with(kubeconfig: Obj) -> Iterator[dict[str, str]]:
    """The kubeconfig lies in a folder that only this user can enter, until the block ends."""
    with tempfile.TemporaryDirectory(prefix="rbac-repair-record-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "kubeconfig")
        path.touch(0o600)
        path.write_text(json.dumps(kubeconfig))
        environment = {name: value for name, value in os.environ.items() if not name.startswith(_OVERRIDES)}
        direct = ",".join(filter(None, ("127.0.0.1", environment.get("no_proxy") or environment.get("NO_PROXY"))))
        yield environment | {
            "KUBECONFIG": str(path),
            "KUBE_CONFIG_PATH": str(path),
            "KUBECACHEDIR": str(Path(folder, "cache")),
            "NO_PROXY": direct,
            "no_proxy": direct,
        }
