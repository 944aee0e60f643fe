"""The trial of a migration: ten add-ons, four people and a pipeline go from AlwaysAllow to RBAC."""

from pathlib import Path
from typing import NamedTuple

from real_clients import days, manifests, roster
from real_clients.cluster import Cluster


class Migration(NamedTuple):
    yaml: str
    """What `check` printed for a person to review and apply."""
    second_day: dict
    """A SecondDay for the name of each add-on, each person and the pipeline."""


def migration_trial(tool, keep_in=None):
    """`tool` is the list of words that starts rbac-repair; with None, the second day has no RBAC either.

    The first day's audit log is kept as migration.log in the folder `keep_in`.
    """
    with Cluster("AlwaysAllow") as cluster, days.prepared(cluster, roster.MIGRATED) as clients:
        days.first_day(clients)
        log = Path(keep_in or cluster.folder, "migration.log").absolute()
        cluster.save_log(log)
        # In its first moments a server refuses even what RBAC allows, which is no fault of the roles.
        for client in clients:
            client.stop()
        text = _proposed(tool, cluster, log) if tool else ""
        if text:
            cluster.kubectl("apply", "-f", "-", input=text)
        cluster.switch_to("RBAC,Node" if tool else "AlwaysAllow,RBAC")
        by_hand = [client for client in clients if type(client) not in roster.ADD_ONS]
        return Migration(text, days.second_day(clients, cluster.mark(), with_rare_events=by_hand))


def _proposed(tool, cluster, log):
    options = ("--min-span", "0", "--allow-risky", "-o", "yaml", "--kubeconfig", cluster.kubeconfig)
    done = cluster.run(*tool, "check", "--audit-log", log, *options)
    # It exits with 1 for as long as the roles are missing.
    if done.returncode not in (0, 1) or manifests.RBAC not in done.stdout:
        raise RuntimeError(f"check exited with {done.returncode} and proposed no roles:\n{done.stderr}{done.stdout}")
    return done.stdout
