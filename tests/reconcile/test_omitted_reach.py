"""Roles that serve a controller only where it has been, on a real API server. The log is made up."""

import rbac_repair
from access_scenes import namespace
from audit_samples import ticks, write_log
from job_scenes import OPERATOR, events
from scenes import codes, run


def test_no_go_until_the_controller_may_work_in_every_namespace_or_a_person_overrides(permissive_plane, tmp_path):
    plane = permissive_plane
    plane.apply(namespace("shop"), namespace("web"))
    work = ("list,watch apps/deployments", "create core/configmaps shop", "create core/configmaps web")
    log = write_log(tmp_path, [*events(OPERATOR, *work, hours=25), *ticks()])

    def check(**options):
        return run(rbac_repair.check, plane, audit_log=log, **options)

    plane.apply(*check().objects)
    report = check()
    assert (report.coverage.switch, codes(report), report.objects) == ("unknown", {"omitted"}, ())
    [stop] = [each for each in report.findings if each.stop]
    assert (stop.details["permissions"], "--allow-risky" in stop.fix) == (["create configmaps"], True)
    assert check(despite="omitted").summary.startswith("Go, despite omitted")

    proposed = check(allow_risky=True)
    assert proposed.coverage.switch == "unknown"
    plane.apply(*proposed.objects)
    assert check().summary.startswith("Go: ")
