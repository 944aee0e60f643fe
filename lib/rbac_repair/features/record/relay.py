"""The server that pods reach: it passes on each caller's own token, and answers the API server's admission reviews."""

from __future__ import annotations

import asyncio
import hashlib
import re
import secrets
import socket
import ssl
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import unquote

from aiohttp import web

from rbac_repair.access.live import Cluster
from rbac_repair.features.record.forwarding import (
    Forwarder,
    Headers,
    Outcome,
    forwarding,
    listening,
    refusal,
)
from rbac_repair.features.record.pure.admission import Webhook
from rbac_repair.features.record.pure.losses import Loss
from rbac_repair.features.record.pure.relayed_requests import RelayedRequests
from rbac_repair.files.event_loop import on_a_thread
from rbac_repair.kube.reviews import holder_of
from rbac_repair.kube.transport import Transport
from rbac_repair.model.errors import Error, InputError
from rbac_repair.model.subject import Identity, Subject
from rbac_repair.rbac.evaluation.urls import request_of_url
from rbac_repair.usage.pure.entry import Impersonated

_BEARER = re.compile(r"bearer +([!-~]+) *", re.IGNORECASE | re.ASCII)
_MOST_TOKENS = 10_000
_EXTRA = "impersonate-extra-"


def bare_transport(cluster: Cluster) -> Transport:
    """To the same server with no credentials. Raises if something on the way adds some, as kubectl proxy does."""
    transport, made_up = Transport(replace(cluster.transport.endpoint, user={})), secrets.token_hex(16)
    headers = {"Authorization": f"Bearer {made_up}"}
    if not transport.url.startswith("https:") or transport.send("GET", "/api", headers=headers).status != 401:
        raise InputError(
            f"{transport.url} is not HTTPS, or does not reject a made-up token, so pods' calls cannot be relayed to it."
            " Use a kubeconfig that names the API server itself."
        )
    # Rather now than after the recording, if we may not review tokens.
    holder_of(cluster, made_up)
    return transport


@dataclass
class _Watch(Outcome):
    """Hands on each event as it passes, so that a watch holds no body for as long as it is open."""

    passed: Callable[[], None] = lambda: None

    def keep(self, chunk: bytes) -> None:
        events, end, rest = chunk.rpartition(b"\n")
        if end and self.status == 200:
            super().keep(events)
            self.passed()
            self.reply.clear()
            chunk = rest
        super().keep(chunk)


class Relay:
    """`cluster` is used only to ask whose a token is. Calls go over `bare`."""

    def __init__(self, cluster: Cluster, bare: Transport, namespace: str, webhook: Webhook) -> None:
        self.relayed = RelayedRequests()
        self._cluster, self._bare, self._namespace, self._webhook = cluster, bare, namespace, webhook
        self._holders: dict[bytes, Subject] = {}
        self._reviews: dict[bytes, asyncio.Task[Identity | None]] = {}

    def serving(self, listener: socket.socket, tls: ssl.SSLContext) -> AbstractContextManager[None]:
        return on_a_thread(self._serving(listener, tls))

    @asynccontextmanager
    async def _serving(self, listener: socket.socket, tls: ssl.SSLContext) -> AsyncIterator[None]:
        async with (
            forwarding(self._bare, self.relayed.losses) as forwarder,
            listening(listener, tls, partial(self._handle, forwarder), self.relayed.losses),
        ):
            yield

    async def _handle(self, forwarder: Forwarder, request: web.Request) -> web.StreamResponse:
        if secrets.compare_digest(request.path.encode(errors="replace"), self._webhook.path.encode()):
            return web.json_response(self._webhook.answer(await request.json()))
        if not (bearer := _BEARER.fullmatch(request.headers.get("Authorization", ""))):
            self.relayed.losses[Loss.NO_TOKEN] += 1
            return refusal(401, "only calls with a bearer token are relayed")
        acting = [(name, value) for name, value in request.headers.items() if name.lower().startswith("impersonate-")]
        identity = [("Authorization", f"Bearer {bearer[1]}"), ("X-Forwarded-For", request.remote or ""), *acting]
        try:
            holder = await self._holder_of(bearer[1])
        except Error:
            # The pod's work must not depend on our own access.
            self.relayed.losses[Loss.UNREVIEWED] += 1
            return await forwarder.carry(request, identity, Outcome())
        if holder is None:
            return refusal(401, "the API server does not accept this token")
        if holder.namespace != self._namespace:
            return await forwarder.carry(request, identity, Outcome())

        outcome, other = Outcome(), _impersonated(acting)
        if not other and request_of_url(request.method, request.rel_url.raw_path_qs).verb == "watch":
            outcome = _Watch(passed=lambda: self.relayed.add_events(holder, outcome.exchange(request)))
        try:
            return await forwarder.carry(request, identity, outcome)
        finally:
            # A token that was good when we asked may have been revoked since.
            if outcome.status != 401:
                self.relayed.add(holder, outcome.exchange(request), other)

    async def _holder_of(self, token: str) -> Subject | None:
        """The server says so. A token's own claims could be made up."""
        digest = hashlib.sha256(token.encode()).digest()
        if digest not in self._holders:
            if not (identity := await asyncio.shield(self._review(digest, token))):
                return None
            if len(self._holders) >= _MOST_TOKENS:
                self._holders.clear()
            self._holders[digest] = Subject.of_user(identity.user)
        return self._holders[digest]

    def _review(self, digest: bytes, token: str) -> asyncio.Task[Identity | None]:
        """A pod that starts opens all its watches at once, and they share one review."""
        if digest not in self._reviews:
            self._reviews[digest] = asyncio.create_task(asyncio.to_thread(holder_of, self._cluster, token))
            self._reviews[digest].add_done_callback(lambda _: self._reviews.pop(digest))
        return self._reviews[digest]


def _impersonated(headers: Headers) -> Impersonated | None:
    values: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for name, value in headers:
        values[name.lower()] += (value,)
    if not values["impersonate-user"]:
        return None
    return Impersonated(
        username=values["impersonate-user"][0],
        groups=values["impersonate-group"],
        uid="".join(values["impersonate-uid"][:1]),
        extra={unquote(name.removeprefix(_EXTRA)): each for name, each in values.items() if name.startswith(_EXTRA)},
    )
