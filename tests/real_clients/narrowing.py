"""The trial of `narrow`: each client starts as cluster-admin."""

import json
from pathlib import Path
from typing import NamedTuple

from real_clients import days, manifests, roster
from real_clients.client import HOME
from real_clients.cluster import Cluster
from real_clients.permissions import Policy, counted, seen_in, unused_risks
from real_clients.upstream import upstream_of


class Narrowing(NamedTuple):
    stops: list
    """The codes with which `narrow` stopped before it was given the client's own arguments."""
    failure: str
    """What `narrow` said if it failed in the end. The client is then still cluster-admin."""
    report: dict


class Result(NamedTuple):
    """Permissions are in words, as in "patch deployments.apps/status"."""

    narrowing: Narrowing
    same_work: days.Outcome
    rare: dict
    seen: list
    granted: list
    upstream: list | None
    unused_risky: list
    """Granted and risky, but not seen on the first day."""
    new_risks: list
    """Those of them whose risk no permission seen on the same resource has."""


def narrowing_trial(tool, keep_in=None):
    """A Result for each client's name.

    `tool` is the list of words that starts rbac-repair; with None, nothing is narrowed.
    The first day's audit log is kept as clients.log in the folder `keep_in`.
    """
    with Cluster() as cluster, days.prepared(cluster, roster.NARROWED) as clients:
        bindings = cluster.apply([manifests.admin_binding(client.name, HOME) for client in clients])
        days.first_day(clients)
        log = Path(keep_in or cluster.folder, "clients.log").absolute()
        events, evening = cluster.save_log(log), cluster.mark()
        narrowings = [
            _narrow(tool, client, binding["metadata"]["name"], log) if tool else Narrowing([], "", {})
            for client, binding in zip(clients, bindings, strict=True)
        ]
        cluster.settle()
        policy = Policy(cluster)
        second = days.second_day(clients, evening, with_rare_events=clients)
    return {
        client.name: Result(narrowing, *second[client.name], *_permissions(client, policy, events))
        for client, narrowing in zip(clients, narrowings, strict=True)
    }


def _narrow(tool, client, binding, log):
    def attempt(*more):
        options = ("--min-span", "0", "--allow-risky", "--yes", "-o", "json", "--kubeconfig", cluster.kubeconfig)
        done = cluster.run(*tool, "narrow", binding, "--audit-log", log, *options, *more)
        return done, json.loads(done.stdout or "{}")

    cluster = client.cluster
    done, report = attempt()
    stops = sorted({finding["code"] for finding in report.get("findings", ()) if finding["stop"]})
    if done.returncode and client.narrow_arguments:
        done, report = attempt(*client.narrow_arguments)
    errors = [finding["message"] for finding in report.get("findings", ()) if finding["severity"] == "error"]
    failure = " ".join(errors) or done.stderr.strip() or done.stdout.strip() or f"It exited with {done.returncode}."
    return Narrowing(stops, failure if done.returncode else "", report)


def _permissions(client, policy, events):
    seen = policy.beyond_everyones(seen_in(events, client.user))
    granted = policy.beyond_everyones(policy.held_by(client.user))
    upstream = upstream_of(client.name, policy)
    theirs = upstream and counted(policy.beyond_everyones(upstream))
    return counted(seen), counted(granted), theirs, *unused_risks(granted, seen)
