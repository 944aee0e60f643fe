"""The audit webhook, /metrics and /healthz."""

from __future__ import annotations

import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from rbac_repair.features.watch.endpoint import Credentials
from rbac_repair.features.watch.inbox import MOST_BATCH_BYTES, WEBHOOK, Inbox

_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)
"""aiohttp would log the request that it cannot parse, and that may hold a token."""
_TOO_LARGE = f"a batch was larger than {MOST_BATCH_BYTES >> 20} MiB"


@asynccontextmanager
async def serving(
    bound: socket.socket,
    metrics: Callable[[], str],
    is_healthy: Callable[[], bool],
    webhook: tuple[Credentials, Inbox] | None = None,
) -> AsyncIterator[None]:
    async def gauges(_: web.Request) -> web.Response:
        return web.Response(text=metrics(), headers={"Content-Type": "text/plain; version=0.0.4"})

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if is_healthy() else web.Response(status=503, text="The watcher is stuck.\n")

    app = web.Application()
    app.router.add_get("/metrics", gauges)
    app.router.add_get("/healthz", health)
    if webhook:
        app.router.add_post("/{path:.*}", partial(_receive, *webhook))
    runner = web.AppRunner(app, access_log=None, logger=_SILENT, shutdown_timeout=2)
    await runner.setup()
    try:
        await web.SockSite(runner, bound, ssl_context=webhook[0].tls if webhook else None).start()
        yield
    finally:
        await runner.cleanup()


async def _receive(credentials: Credentials, inbox: Inbox, request: web.Request) -> web.Response:
    """A batch that finds no room is accepted too: an API server would otherwise wait, and send it again."""
    if not credentials.accepts(request.get_extra_info("peercert"), request.headers.get("Authorization", "")):
        return _refusal(401, "Audit events are taken only from a sender with a client certificate or the token.")
    body = bytearray()
    try:
        while (request.content_length or 0) <= MOST_BATCH_BYTES >= len(body):
            if not (chunk := await request.content.read(1 << 20)):
                break
            if not inbox.reserve(len(chunk)):
                inbox.drop(WEBHOOK)
                return web.Response()
            body += chunk
        else:
            inbox.drop(WEBHOOK, _TOO_LARGE)
            return _refusal(413, f"Its events are lost, because {_TOO_LARGE}. Send smaller ones.")
    except (web.RequestPayloadError, OSError):
        inbox.drop(WEBHOOK, "a batch was cut off")
        return _refusal(400, "The batch is cut off, or its compression is damaged.")
    finally:
        inbox.reserve(-len(body))
    inbox.put(WEBHOOK, bytes(body))
    return web.Response()


def _refusal(status: int, message: str) -> web.Response:
    response = web.Response(status=status, text=f"{message}\n")
    response.force_close()
    return response
