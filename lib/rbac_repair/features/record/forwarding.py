"""Carrying HTTP to the API server, for the proxy and the relay. Each says as whom; nothing here holds credentials."""

from __future__ import annotations

import asyncio
import asyncio.sslproto
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from aiohttp import web
from yarl import URL

from rbac_repair.features.record.listener import Listener
from rbac_repair.features.record.pure.exchange import Exchange
from rbac_repair.features.record.pure.losses import Loss, Losses
from rbac_repair.kube.transport import Transport

Headers = list[tuple[str, str]]

_MAX_BODY_BYTES = 64 << 20
_KEPT_BYTES = 8 << 20
_BACKLOG = 4096
_CONNECT_SECONDS = 30
"""It includes the wait behind other handshakes, when thousands of watches start at once."""
# Lists of what may pass, so that no header by which a server takes an identity can slip through.
_SENT = ("Content-Type", "User-Agent", "If-None-Match", "Kubectl-Command", "Kubectl-Session")
_RETURNED = ("Content-Type", "Content-Encoding", "Cache-Control", "ETag", "Location", "Retry-After", "Vary", "Warning")
_BINARY = ("application/vnd.kubernetes.protobuf", "application/cbor")
_REASONS = {400: "BadRequest", 401: "Unauthorized", 403: "Forbidden", 502: "ServiceUnavailable"}
_NO_SPDY = (
    "exec, attach and port-forward are carried over WebSocket only, which needs Kubernetes 1.31 or later on both"
    " sides. If the client tried that first, the API server refused it"
)

# aiohttp would log a malformed request, with the header that holds its token.
_SILENT = logging.Logger("rbac-repair record", logging.CRITICAL + 1)

# asyncio gives each TLS connection a buffer of 256 KiB, which is 2.5 GiB for 5,000 watches, and has no option for it.
asyncio.sslproto.SSLProtocol.max_size = 16 << 10


@asynccontextmanager
async def listening(
    bound: socket.socket,
    tls: ssl.SSLContext,
    handle: Callable[[web.Request], Awaitable[web.StreamResponse]],
    losses: Losses,
) -> AsyncIterator[None]:
    app = web.Application(client_max_size=_MAX_BODY_BYTES)
    app.router.add_route("*", "/{path:(?s:.*)}", handle)
    runner = web.AppRunner(
        app, access_log=None, logger=_SILENT, handler_cancellation=True, shutdown_timeout=0.1, max_line_size=1 << 20
    )
    await runner.setup()
    try:
        await web.SockSite(runner, Listener(bound, losses), ssl_context=tls, backlog=_BACKLOG).start()
        yield
    finally:
        await runner.cleanup()


@asynccontextmanager
async def forwarding(transport: Transport, losses: Losses) -> AsyncIterator[Forwarder]:
    """The connections present the transport's client certificate, if it has one."""
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=transport.credentials.tls),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept-Encoding", "Content-Type"),
        auto_decompress=False,
    ) as session:
        yield Forwarder(transport, session, losses)


@dataclass
class Outcome:
    status: int = 0
    reply: bytearray = field(default_factory=bytearray)

    def keep(self, chunk: bytes) -> None:
        self.reply += chunk[: _KEPT_BYTES - len(self.reply)]

    def exchange(self, request: web.Request) -> Exchange:
        return Exchange(
            method=request.method,
            url=request.rel_url.raw_path_qs,
            content_type=request.headers.get("Content-Type", ""),
            status=self.status,
            reply=bytes(self.reply),
        )


class Forwarder:
    def __init__(self, transport: Transport, session: aiohttp.ClientSession, losses: Losses) -> None:
        self._transport, self._session, self._losses = transport, session, losses

    async def carry(self, request: web.Request, identity: Headers, outcome: Outcome) -> web.StreamResponse:
        """`identity` is the only headers that say who calls."""
        upgrade = request.headers.get("Upgrade", "").lower()
        if upgrade.startswith("spdy"):
            self._losses[Loss.SPDY] += 1
            return refusal(400, _NO_SPDY)
        try:
            carrier = self._tunnel if upgrade == "websocket" else self._forward
            return await carrier(request, self._options(request, identity), outcome)
        except web.HTTPRequestEntityTooLarge:
            self._losses[Loss.TOO_LARGE] += 1
            raise
        except (aiohttp.ClientError, asyncio.TimeoutError, OSError) as error:
            # A caller that hangs up has lost nothing.
            if request.transport and not request.transport.is_closing():
                self._losses[Loss.UNREACHABLE] += 1
            # Its text may hold the password of an outbound proxy.
            return refusal(502, f"cannot reach the API server at {self._transport.url} ({type(error).__name__})")

    async def _forward(self, request: web.Request, options: dict[str, Any], outcome: Outcome) -> web.StreamResponse:
        body = await request.read()
        async with self._session.request(request.method, data=body or None, allow_redirects=False, **options) as reply:
            outcome.status = reply.status
            headers = [(name, value) for name in _RETURNED for value in reply.headers.getall(name, ())]
            response = web.StreamResponse(status=reply.status, headers=headers)
            try:
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    outcome.keep(chunk)
                    await response.write(chunk)
            except (aiohttp.ClientError, OSError):
                # The client must see that the answer broke off, and not take it for complete.
                if request.transport:
                    request.transport.abort()
            return response

    async def _tunnel(self, request: web.Request, options: dict[str, Any], outcome: Outcome) -> web.StreamResponse:
        offered = (
            name.strip() for line in request.headers.getall("Sec-WebSocket-Protocol", ()) for name in line.split(",")
        )
        # Kubernetes also takes a bearer token in the guise of a protocol.
        protocols = [name for name in offered if "bearer.authorization" not in name.lower()]
        try:
            far = await self._session.ws_connect(protocols=protocols, max_msg_size=0, **options)
        except aiohttp.WSServerHandshakeError:
            # aiohttp keeps no body of a failed handshake. Without the upgrade nothing runs, and the reason is the same.
            return await self._forward(request, options, outcome)
        outcome.status = 101
        near = web.WebSocketResponse(protocols=[far.protocol] if far.protocol else (), max_msg_size=0, compress=False)
        async with far:
            await near.prepare(request)
            inward = asyncio.create_task(_pump(near, far))
            try:
                await _pump(far, near)
            finally:
                inward.cancel()
        return near

    def _options(self, request: web.Request, identity: Headers) -> dict[str, Any]:
        transport = self._transport
        headers = identity + [(name, request.headers[name]) for name in _SENT if name in request.headers]
        headers.append(("Accept", _readable(request.headers.get("Accept", "*/*"))))
        return {
            "url": URL(transport.url + request.rel_url.raw_path_qs, encoded=True),
            "headers": headers,
            "proxy": transport.proxy or None,
            "server_hostname": transport.endpoint.cluster.get("tls-server-name"),
        }


async def _pump(
    source: web.WebSocketResponse | aiohttp.ClientWebSocketResponse,
    sink: web.WebSocketResponse | aiohttp.ClientWebSocketResponse,
) -> None:
    with suppress(aiohttp.ClientError, OSError):
        async for message in source:
            if message.type == aiohttp.WSMsgType.BINARY:
                await sink.send_bytes(message.data)
            elif message.type == aiohttp.WSMsgType.TEXT:
                await sink.send_str(message.data)
        await sink.close()


def _readable(accept: str) -> str:
    """Ask for JSON where the client takes that too, because replies show checks that requests do not."""
    rest = [part.strip() for part in accept.split(",") if not part.strip().startswith(_BINARY)]
    return ",".join(rest) or accept


def refusal(code: int, why: str) -> web.Response:
    status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": _REASONS[code], "code": code}
    return web.json_response({**status, "message": f"rbac-repair record: {why}."}, status=code)
