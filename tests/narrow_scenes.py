"""Every service account bound to cluster-admin, and the clients that live on that."""

from audit_samples import ticks, write_log
from scenes import binding

WIDE = "permissive"
ACCOUNTS = {"kind": "Group", "name": "system:serviceaccounts"}


def account(name, namespace="default"):
    return f"system:serviceaccount:{namespace}:{name}"


def wide_binding(*subjects, name=WIDE, **metadata):
    return binding(name, "cluster-admin", *(subjects or [ACCOUNTS]), **metadata)


def day_log(folder, *events, hours=(25, 0), name="audit.log"):
    """A stand-in for the log of the time between so many hours ago: the events, after some that only give the time."""
    return write_log(folder, [*ticks(*hours), *events], name)


def kept(report):
    """Without the one permission that every subject of cluster-admin keeps."""
    lists = {row["subject"]: [each for each in row["kept"] if each != "get /metrics"] for row in report.rows}
    return {subject: permissions for subject, permissions in lists.items() if permissions}
