"""The commands by what a user came to do, each with an example. A new command needs a line here."""

from __future__ import annotations

GROUPS = {
    "Find out what is wrong": {
        "check": "--audit-log audit.log",
        "explain": "operator.log",
        "can-i": "list pods -n web --as jo",
        "who-can": "get secrets -n kube-system",
        "snapshot": "> policy.json",
    },
    "Repair the cluster": {
        "repair": "--wait 2m",
        "reset-roles": "--dry-run",
        "undo": "--dry-run",
        "uninstall": "--dry-run",
        "recover-admin": "--out rescue.conf --reason 'binding deleted'",
    },
    "Find and remove too much access": {
        "review": "--audit-log audit.log -o html > review.html",
        "diff": "-f app.yaml -o markdown",
        "narrow": "--all --dry-run",
        "watch": "--audit-log audit.log",
    },
    "Write least-privilege roles": {
        "audit": "audit.log -o yaml",
        "preflight": "-f app.yaml --subject ci",
        "generate": "-f app.yaml --subject ci",
        "render": "-f calico.yaml",
        "record": "-- kubectl get pods -n web",
    },
    "Give and end access": {
        "grant": "--subject jo --clusterrole view -n web --ttl 30m",
        "revoke": "--expired",
        "requests": "--denied",
        "approve": "ID --ttl 1h",
        "deny": "ID --reason 'not needed'",
    },
}
EXAMPLES = {name: f"rbac-repair {name} {words}" for group in GROUPS.values() for name, words in group.items()}
