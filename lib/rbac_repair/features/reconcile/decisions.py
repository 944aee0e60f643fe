"""What people have decided, or have yet to decide, about the requests that a forecast finds."""

from __future__ import annotations

from collections.abc import Collection, Container
from typing import NamedTuple

from rbac_repair.access.namespaces import absent_namespaces
from rbac_repair.access.source import Source
from rbac_repair.changes.requests.filing import read_queue
from rbac_repair.changes.requests.pure.queue import Queue, why_not_filed
from rbac_repair.changes.requests.pure.record import Ask
from rbac_repair.model.errors import ClusterError
from rbac_repair.model.objects import GET_NAMESPACES
from rbac_repair.model.permission import Permission
from rbac_repair.model.request import Request
from rbac_repair.proposals.omissions import why_unfit
from rbac_repair.proposals.proposer import need_of
from rbac_repair.rbac.evaluation.node_authorizer import node_name


class Decisions(NamedTuple):
    denied: set[Request]
    gone_namespaces: set[str]
    left: set[Request]
    """Neither denied, nor in a namespace that has gone."""
    any_pending: bool

    @property
    def unwanted_users(self) -> set[str]:
        """Those for whom all that is refused has been denied."""
        return {each.user for each in self.denied} - {each.user for each in self.left}


def decisions_on(source: Source, refused: Collection[Request]) -> Decisions:
    """Where the queue cannot be read, nothing counts as denied."""
    try:
        queue = read_queue(source.live) if source.live and refused else Queue([])
    except ClusterError:
        queue = Queue([])
    needs = {request: need_of(request)[:2] for request in refused}
    denied = {request for request, need in needs.items() if queue.is_denied(*need)}
    gone = absent_namespaces(source, {request.namespace for request in refused})
    left = {each for each in needs if each not in denied and each.namespace not in gone}
    return Decisions(denied, gone, left, any(queue.asking_for(*needs[each]) for each in left))


def can_be_filed(request: Request, kubelets: Container[str] = ()) -> bool:
    """Whether a person can be asked to approve or deny it. `kubelets` are nodes' users with other names."""
    ask = Ask(need_of(request), request.groups)
    return not (why_not_filed(ask) or why_unfit(request, Permission.of(request), kubelets))


def is_for_the_node_role(request: Request) -> bool:
    return bool(node_name(request)) and Permission.of(request)[:3] == GET_NAMESPACES[:3]
