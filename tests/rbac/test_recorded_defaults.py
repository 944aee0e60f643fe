import pytest

import lab
import rbac_repair
from rbac_repair.access.recorded_tables import recorded_defaults
from rbac_repair.model.mode import ObservedMode
from rbac_repair.rbac.snapshots.snapshot import Snapshot
from scenes import access, codes, others_objects, run


def test_the_recorded_defaults_are_what_the_server_creates(any_plane):
    objects = recorded_defaults(any_plane.version).policy.objects
    recorded = {(f"{ref.kind.lower()}s", ref.namespace or None, ref.name): obj for ref, obj in objects.items()}
    assert access(recorded) == access(others_objects(any_plane))


def test_a_default_cluster_gives_no_warning(any_plane):
    report = run(rbac_repair.check, any_plane)
    assert (codes(report), codes(report, "warning")) == (set(), set())


@pytest.mark.parametrize("version", lab.VERSIONS)
def test_the_recorded_defaults_give_no_warning(version):
    mode = ObservedMode(name="RBAC,Node", source="probes", rbac_loaded=True, refuses=True, node=True)
    report = rbac_repair.check(
        Snapshot(policy=recorded_defaults(version).policy, mode=mode, version=version, workloads=[])
    )
    assert (codes(report), codes(report, "warning")) == (set(), set())
