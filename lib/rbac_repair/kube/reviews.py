"""Asking the API server what it allows, and who we are."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from rbac_repair.kube.background import side_by_side
from rbac_repair.kube.gateway import Gateway
from rbac_repair.kube.replies import decoded, failure
from rbac_repair.model.certificate import certificate_identity
from rbac_repair.model.objects import Obj, Ref, dig
from rbac_repair.model.request import Request
from rbac_repair.model.subject import AUTHENTICATED, RBAC_GROUP, Identity, Subject

_REVIEWS = "/apis/authorization.k8s.io/v1"
_BY_BINDING = re.compile(r'allowed by ((?:Cluster)?RoleBinding) ("(?:[^"\\]|\\.)*")')


class Verdict(NamedTuple):
    allowed: bool
    reason: str

    @property
    def binding(self) -> Ref | None:
        """The one by which RBAC allows the request."""
        if not (match := _BY_BINDING.search(self.reason)):
            return None
        name, _, namespace = re.sub(r'\\(["\\])', r"\1", match[2][1:-1]).partition("/")
        return Ref(match[1], namespace, name)


def review(cluster: Gateway, request: Request) -> Verdict:
    """The server's own answer. It adds no groups, and may lag a write by a moment."""
    spec = {"user": request.user, "groups": list(request.groups), **_attributes(request)}
    return _ask(cluster, "SubjectAccessReview", spec)


def review_each(cluster: Gateway, requests: Iterable[Request]) -> dict[Request, Verdict]:
    distinct = list(dict.fromkeys(requests))
    return dict(zip(distinct, side_by_side(partial(review, cluster), distinct), strict=True))


def review_self(cluster: Gateway, request: Request) -> Verdict:
    """The server's answer for the caller; the request's own user and groups are ignored."""
    return _ask(cluster, "SelfSubjectAccessReview", _attributes(request))


def who_am_i(cluster: Gateway) -> Identity | None:
    """The caller as the server sees it. Before 1.27 only its kubeconfig or its binding can show that, if either."""
    for version in ("v1", "v1beta1"):
        api = f"authentication.k8s.io/{version}"
        body = {"apiVersion": api, "kind": "SelfSubjectReview"}
        reply = cluster.transport.send("POST", f"/apis/{api}/selfsubjectreviews", body=body)
        if reply.status not in (403, 404):
            info = dig(decoded(reply, "ask who the caller is"), "status", "userInfo") or {}
            return Identity(info.get("username", ""), tuple(info.get("groups") or ()))
    user = cluster.transport.endpoint.user
    if "as" in user:
        return Identity(user["as"], (*user.get("as-groups", ()), *Subject.of_user(user["as"]).groups))
    named = certificate_identity(base64.b64decode(user.get("client-certificate-data", "")))
    return Identity(named[0], (*named[1], AUTHENTICATED)) if named else _bound_caller(cluster)


def holder_of(cluster: Gateway, token: str) -> Identity | None:
    """Whom the server takes a bearer token for; None if it does not accept it."""
    api = "authentication.k8s.io/v1"
    body = {"apiVersion": api, "kind": "TokenReview", "spec": {"token": token}}
    status = decoded(cluster.transport.send("POST", f"/apis/{api}/tokenreviews", body=body), "create token reviews")
    if dig(status, "status", "authenticated") is not True:
        return None
    return Identity(dig(status, "status", "user", "username"), tuple(dig(status, "status", "user", "groups") or ()))


def _bound_caller(cluster: Gateway) -> Identity | None:
    """The subject that RBAC names when it lets the caller write roles."""
    reason = review_self(cluster, Request(verb="update", group=RBAC_GROUP, resource="clusterroles")).reason
    match = re.search(r' to (User|Group|ServiceAccount) "(.+)"$', reason)
    if not match:
        return None
    name, _, namespace = match[2].partition("/") if match[1] == "ServiceAccount" else (match[2], "", "")
    subject = Subject(match[1], name, namespace)
    return Identity(subject.user, subject.groups)


def _attributes(request: Request) -> Obj:
    if request.path and not request.resource:
        return {"nonResourceAttributes": {"verb": request.verb, "path": request.path}}
    keys = ("verb", "group", "resource", "subresource", "namespace", "name")
    return {"resourceAttributes": {key: getattr(request, key) for key in keys}}


def _ask(cluster: Gateway, kind: str, spec: Obj) -> Verdict:
    doing = "create access reviews"
    body = {"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec}
    reply = cluster.transport.send("POST", f"{_REVIEWS}/{kind.lower()}s", body=body)
    status = decoded(reply, doing).get("status")
    if not isinstance(status, dict) or "allowed" not in status:
        raise failure(reply, doing)
    return Verdict(status["allowed"] is True, status.get("reason") or "")
