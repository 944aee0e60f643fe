"""A probation from the `narrow` that begins it to the `undo` that ends it."""

import rbac_repair
from audit_samples import allowed
from narrow_scenes import day_log
from probation_scenes import ANCHORS, APP, RECORDS, bound, give, given, namespaces, refusal
from scenes import RBAC, codes, run


def test_undo_brings_the_binding_back_and_leaves_nothing_of_its_probation(plane, tmp_path):
    plane.apply(namespaces("web"), bound())
    log = day_log(tmp_path, allowed(APP, "get", "/api/v1/namespaces/web/services/shop"))
    assert codes(run(lambda cluster: rbac_repair.narrow(cluster, "wide", audit_log=log), plane)) == set()

    give(plane, refusal(), refusal(resource="nodes", namespace=""))
    assert given(plane) == {APP: ["get nodes", "get pods in web"]}
    assert {"given-back", "probation"} <= {each.code for each in run(rbac_repair.check, plane).findings}

    assert codes(run(rbac_repair.undo, plane, allow_risky=True)) == set()
    assert plane.allowed(APP, "get", "secrets")
    ours = "labelSelector=rbac-repair/purpose+in+(given-back,narrow)"
    kinds = ("clusterroles", "roles", "clusterrolebindings", "rolebindings")
    paths = [ANCHORS, RECORDS, *(f"{RBAC}/{kind}?{ours}" for kind in kinds)]
    assert [each for path in paths for each in plane.api.get(path)["items"]] == []
