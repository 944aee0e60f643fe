"""The pods whose calls a recording did not see."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator

from rbac_repair.access.live import Cluster
from rbac_repair.changes.recordings.pure.injection import NOT_REPLACEABLE, mounts_a_token
from rbac_repair.changes.recordings.pure.workloads import is_alive, workload_of
from rbac_repair.features.record.pure.admission import Webhook
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import suggest
from rbac_repair.model.errors import ClusterError
from rbac_repair.model.objects import Obj, Ref, dig
from rbac_repair.model.pods import account_of, pod_template
from rbac_repair.model.report import Finding, stop
from rbac_repair.model.subject import Subject
from rbac_repair.model.words import first_few


def unrecorded(cluster: Cluster, namespace: str, webhook: Webhook, recorded: Collection[Subject]) -> Iterator[Finding]:
    """A role is for an account, so it is incomplete if any workload of that account was not recorded."""
    for why, names in webhook.left_alone.items():
        message = f"These pods were left alone and not recorded, because {why}: {first_few(names, 20)}."
        template = "To record them, and have them lose the API server at the end, add {}."
        fix = suggest(template, despite=Codes.NOT_REPLACED) if why == NOT_REPLACEABLE else ""
        yield Finding(Codes.SKIPPED, "warning", message, fix, details={"pods": names})
    if not recorded:
        return
    unseen: dict[Subject, set[Ref]] = defaultdict(set)
    try:
        for account, workload in {*webhook.passed_over, *_present(cluster, namespace)} - webhook.injected:
            unseen[Subject("ServiceAccount", account, namespace)].add(workload)
    except ClusterError as error:
        yield stop(Codes.INCOMPLETE, f"The roles may lack the calls of workloads that were not recorded. {error}")
    for subject in sorted(unseen.keys() & recorded):
        message = (
            f"The role of {subject} may lack what these need, because they run as that account and were not"
            f" recorded: {first_few(sorted(unseen[subject]), 20)}."
        )
        fix = "Restart them during a recording, give them another account, or take the role from an audit log."
        yield stop(Codes.SKIPPED, message, fix, details={"subject": str(subject)})


def _present(cluster: Cluster, namespace: str) -> Iterator[tuple[str, Ref]]:
    for pod in cluster.list("Pod", namespace):
        if is_alive(pod) and mounts_a_token(pod):
            yield account_of(pod).name, workload_of(pod, namespace)
    for cron_job in cluster.list("CronJob", namespace):
        template: Obj = pod_template(cron_job)
        if dig(template, "spec", "automountServiceAccountToken") is not False:
            yield account_of(template).name, Ref.of(cron_job)
