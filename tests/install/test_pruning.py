"""Real kubectl applies, edits and prunes a kustomization with nothing but the generated roles."""

import pytest
import yaml

import rbac_repair
from installing import USER, granted

WAYS = {"selector": ("--selector=app=till",), "applyset": ("--applyset=till", "--namespace=shop")}
ACCOUNT = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "till"}}
SERVICE = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "old"}, "spec": {"ports": [{"port": 80}]}}


def write(folder, price, objects):
    kustomization = {
        "namespace": "shop",
        "labels": [{"pairs": {"app": "till"}}],
        "resources": ["objects.yaml"],
        "configMapGenerator": [{"name": "prices", "literals": [f"apple={price}"]}],
    }
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    (folder / "objects.yaml").write_text(yaml.safe_dump_all(objects))


@pytest.mark.parametrize(
    ("way", "step", "mode"),
    [
        ("selector", "prune=selector", "client"),
        ("applyset", "prune=applyset:till", "client"),
        ("applyset", "prune=applyset:till", "server"),
        ("selector", "prune", "client"),
        ("applyset", "prune", "client"),
    ],
)
@pytest.mark.matrix_except(step=["prune=selector", "prune=applyset:till"], mode=["client"])
def test_a_kustomization_is_applied_edited_and_pruned(plane, tmp_path, way, step, mode):
    def apply():
        flags = (*WAYS[way], *(["--server-side"] if mode == "server" else []))
        own = plane.kubeconfig_for(USER)
        plane.kubectl("apply", "-k", tmp_path, "--prune", *flags, kubeconfig=own, env={"KUBECTL_APPLYSET": "true"})

    def preflight():
        with rbac_repair.connect(plane.kubeconfig_for(USER)) as cluster:
            return rbac_repair.preflight(cluster, plane.kubectl("kustomize", tmp_path).stdout, **options)

    options = {"namespace": "shop", "apply": mode, "lifecycle": f"install,{step}"}
    write(tmp_path, 1, [ACCOUNT, SERVICE])
    plane.kubectl("create", "namespace", "shop")
    roles = rbac_repair.generate(plane.kubectl("kustomize", tmp_path).stdout, subject=USER, **options).objects
    assert granted(preflight().objects) == granted(roles)
    plane.apply(roles)

    apply()
    for price in (2, 3):
        write(tmp_path, price, [ACCOUNT])
        assert preflight().ok
        apply()

    assert [each["data"] for each in plane.api.get("/api/v1/namespaces/shop/configmaps")["items"]] == [{"apple": "3"}]
    assert plane.api.get("/api/v1/namespaces/shop/services")["items"] == []
    assert plane.allowed(USER, "list", "secrets", namespace="shop") == (step != "prune=applyset:till")
