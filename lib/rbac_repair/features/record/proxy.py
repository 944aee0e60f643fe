"""A private HTTPS proxy on loopback that calls the API server with our credentials and reports each exchange."""

from __future__ import annotations

import asyncio
import base64
import hmac
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager

from aiohttp import web

from rbac_repair.features.record.forwarding import Forwarder, Outcome, forwarding, listening, refusal
from rbac_repair.features.record.pure.exchange import Exchange
from rbac_repair.features.record.pure.losses import Loss, Losses
from rbac_repair.features.record.throwaway_tls import throwaway_tls
from rbac_repair.files.event_loop import on_a_thread
from rbac_repair.files.pure.kubeconfig import kubeconfig_of
from rbac_repair.kube.transport import Transport
from rbac_repair.model.endpoint import Endpoint
from rbac_repair.model.errors import Error
from rbac_repair.model.objects import Obj

_LOOPBACK = "127.0.0.1"

Observer = Callable[[Exchange], None]


def recording_proxy(transport: Transport, observe: Observer, losses: Losses) -> AbstractContextManager[Obj]:
    """Serve on a thread for the length of the block. Yields the only kubeconfig that the proxy accepts."""
    return on_a_thread(_serving(transport, observe, losses))


@asynccontextmanager
async def _serving(transport: Transport, observe: Observer, losses: Losses) -> AsyncIterator[Obj]:
    tls, certificate = throwaway_tls(_LOOPBACK)
    with socket.create_server((_LOOPBACK, 0)) as listener:
        cluster = {
            "server": f"https://{_LOOPBACK}:{listener.getsockname()[1]}",
            "certificate-authority-data": base64.b64encode(certificate).decode(),
        }
        async with forwarding(transport, losses) as forwarder:
            proxy = _Proxy(transport, forwarder, observe, losses)
            endpoint = Endpoint(cluster=cluster, user={"token": proxy.token}, namespace=transport.endpoint.namespace)
            async with listening(listener, tls, proxy.handle, losses):
                yield kubeconfig_of(endpoint, "rbac-repair-record")


class _Proxy:
    def __init__(self, transport: Transport, forwarder: Forwarder, observe: Observer, losses: Losses) -> None:
        self.token = secrets.token_urlsafe(32)
        self._transport, self._forwarder, self._observe, self._losses = transport, forwarder, observe, losses

    async def handle(self, request: web.Request) -> web.StreamResponse:
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(offered.encode(errors="replace"), self.token.encode()):
            self._losses[Loss.NO_TOKEN] += 1
            return refusal(401, "only the recorded command's kubeconfig is accepted here")
        if any(name.lower().startswith("impersonate-") for name in request.headers):
            self._losses[Loss.IMPERSONATION] += 1
            # Dropping the header would run the call with more access than the client asked for.
            return refusal(403, "the recorded command cannot impersonate anyone. Have record itself act as that user")
        outcome = Outcome()
        try:
            own = await asyncio.to_thread(self._transport.credentials.headers)
            # Credentials spells UTF-8 as Latin-1 for http.client; aiohttp encodes by itself.
            identity = [(name, value.encode("latin-1").decode(errors="replace")) for name, value in own.items()]
            return await self._forwarder.carry(request, identity, outcome)
        except Error as error:
            self._losses[Loss.UNREACHABLE] += 1
            return refusal(502, str(error).rstrip("."))
        finally:
            self._observe(outcome.exchange(request))
