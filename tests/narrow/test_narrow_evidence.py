"""What `narrow` demands of the logs, and the uses of a binding that no log shows."""

import shutil
import subprocess

import pytest

import lab
from audit_samples import allowed, google, heartbeat, hours_ago, ticks, write_log
from narrow_scenes import WIDE, account, day_log, kept, wide_binding
from path_scenes import CERTIFICATES, CSR, group, holder, rule
from rbac_repair import narrow
from scenes import binding, codes, run, user

APP = account("app")
PODS = "/api/v1/namespaces/default/pods"
LISTS_PODS = allowed(APP, "list", PODS)
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"


def planned(plane, log, name=WIDE, **options):
    return run(narrow, plane, binding=name, audit_log=log, dry_run=True, **options)


def error_in(report):
    (only,) = (each for each in report.findings if each.severity == "error")
    return only


@pytest.fixture
def heartbeats(plane):
    """Of the lab's API server, and of a stand-in for a second on the host `other`."""
    plane.apply(wide_binding())
    (own,) = plane.api.get(f"{LEASES}?labelSelector=apiserver.kubernetes.io/identity")["items"]
    labels = own["metadata"]["labels"] | {"kubernetes.io/hostname": "other"}
    plane.api.post(LEASES, {"metadata": {"name": "apiserver-other", "labels": labels}, "spec": own["spec"]})
    yield heartbeat(own["metadata"]["name"]), heartbeat("apiserver-other")
    plane.api.delete(f"{LEASES}/apiserver-other")


def test_only_the_last_unbroken_stretch_counts_in_one_file_or_in_many(plane, tmp_path):
    plane.apply(wide_binding())
    bursts = write_log(tmp_path, [*ticks(25, 24), LISTS_PODS, *ticks(1, 0)])
    (tmp_path / "logs").mkdir()
    day_log(tmp_path / "logs", LISTS_PODS, hours=(25, 24), name="audit.log.2")
    day_log(tmp_path / "logs", LISTS_PODS, hours=(1, 0))
    for log in (bursts, tmp_path / "logs"):
        short = error_in(planned(plane, log))
        assert (short.code, round(short.details["seconds"] / 60)) == ("short-log", 60)
        assert short.fix.startswith("The log holds nothing from ")
    day_log(tmp_path / "logs", LISTS_PODS, hours=(24, 1), name="audit.log.1")
    assert planned(plane, tmp_path / "logs").ok


def test_an_old_log_is_a_stop_whatever_its_length_and_only_its_own_code_overrides_it(plane, tmp_path):
    plane.apply(wide_binding())
    old = day_log(tmp_path, LISTS_PODS, hours=(400 * 24 + 25, 400 * 24))
    assert codes(planned(plane, old)) == codes(planned(plane, old, min_span=0, despite="short-log")) == {"old-log"}
    assert codes(planned(plane, write_log(tmp_path, [LISTS_PODS], "timeless.log"), min_span=0)) == {"old-log"}
    overridden = planned(plane, old, despite="old-log", probation=0)
    assert (overridden.ok, codes(overridden, "warning")) == (True, {"old-log"})


def test_one_servers_short_log_does_not_hide_behind_anothers(plane, tmp_path, heartbeats):
    own, other = heartbeats
    write_log(tmp_path, [*ticks(like=own), LISTS_PODS], "own.log")
    write_log(tmp_path, ticks(1, 0, other), "other.log")
    short = error_in(planned(plane, tmp_path))
    assert (short.code, round(short.details["seconds"] / 60)) == ("short-log", 60)
    write_log(tmp_path, ticks(25, 1, heartbeat("apiserver-replaced")), "replaced.log")
    assert planned(plane, tmp_path).ok

    for hours, expected in ((5, {"short-log"}), (25, set())):
        export = write_log(tmp_path, [LISTS_PODS, *ticks(like=own), *ticks(hours, 0, other)])
        assert codes(planned(plane, export)) == expected


def test_without_renewals_of_leases_the_files_must_overlap_and_be_no_copies(plane, tmp_path, heartbeats):
    days = ((50, 25), (25, 0))
    rotated = [day_log(tmp_path, LISTS_PODS, hours=hours, name=f"a.{number}") for number, hours in enumerate(days)]
    assert codes(planned(plane, rotated)) == {"short-log"}
    shutil.copy(rotated[1], tmp_path / "copy")
    assert codes(planned(plane, tmp_path)) == {"incomplete"}
    day_log(tmp_path, LISTS_PODS, hours=(26, 0), name="b")
    assert planned(plane, tmp_path).ok


def test_what_no_log_shows_waits_for_a_decision(plane, tmp_path):
    scraper = holder("scraper", rule("get list", "pods nodes/metrics"), subject=user(APP))
    plane.apply(scraper, binding("api", "cluster-admin", user("system:kube-apiserver")))
    plane.apply(binding("signer", "cluster-admin", user("signer")))
    log = day_log(tmp_path, LISTS_PODS, allowed("signer", "update", f"/apis/{CERTIFICATES}/v1/{CSR}/x/status"))

    assert kept(planned(plane, log, "scraper"))[APP][0] == "get nodes/metrics"
    lost = error_in(planned(plane, log, "scraper", exact=True))
    assert (lost.details["subject"], lost.details["permissions"]) == (APP, ["get nodes/metrics"])
    assert planned(plane, log, "scraper", exact=True, drop_omitted=True).ok
    assert error_in(planned(plane, log, "api")).details["permissions"] == ["create nodes/proxy"]
    assert "sign signers" in error_in(planned(plane, log, "signer")).message
    plane.apply(holder("by-hand", rule("get list", "nodes/metrics"), subject=user(APP)))
    assert planned(plane, log, "scraper", exact=True).ok


def test_a_group_is_not_taken_for_idle_in_a_log_without_groups(plane, tmp_path):
    plane.apply(wide_binding(group("devs")))
    lists = allowed("jo", "list", PODS, groups=["devs", "system:authenticated"])
    stopped = error_in(planned(plane, write_log(tmp_path, [google(lists) | {"timestamp": hours_ago(0)}]), min_span=0))
    assert (stopped.code, stopped.details["subject"], stopped.details["users"]) == ("omitted", "group:devs", ["jo"])
    assert planned(plane, day_log(tmp_path, lists, allowed("sam", "list", PODS))).ok


@pytest.mark.matrix
def test_two_real_servers_need_both_logs_and_refuse_nothing_afterwards(new_plane, tmp_path):
    if subprocess.run(["unshare", "--uts", "true"], capture_output=True).returncode:
        pytest.skip("a host name of its own needs root")
    first = new_plane()
    with lab.SecondServer(first, "other") as second:
        first.apply(wide_binding())
        second.settle()
        calls = {APP: (first, PODS), account("ci"): (second, "/api/v1/namespaces/default/configmaps")}
        for name, (server, path) in calls.items():
            server.api_for(name).get(path)

        def renewed(server):
            events = server.events_since(0, "system:apiserver")
            return any(each["verb"] == "update" and "/leases/apiserver-" in each["requestURI"] for each in events)

        lab.eventually(lambda: renewed(first) and renewed(second), 60)
        shutil.copy(first.audit_log, tmp_path / "first.log")
        assert codes(planned(first, tmp_path, min_span=1)) == {"incomplete"}
        shutil.copy(second.audit_log, tmp_path / "second.log")
        report = run(narrow, first, binding=WIDE, audit_log=tmp_path, min_span=1)
        assert report.ok
        assert set(kept(report)) == set(calls)
        for server in (first, second):
            assert [server.api_for(name).request("GET", path)[0] for name, (_, path) in calls.items()] == [200, 200]
            assert not server.allowed(APP, "list", "secrets")
