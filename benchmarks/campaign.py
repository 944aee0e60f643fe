"""The row of `narrow --all`."""

import asyncio
import contextlib
import json
import threading
from pathlib import Path

import yaml

import lab
from audit_samples import allowed
from benchmarks.measure import TOOL, measure, verdict
from narrow_scenes import account, day_log
from scenes import binding, user

_ROUND_TRIP = 0.03
_ACCOUNTS_IN_A_NAMESPACE = 3


def campaign(scale):
    """Each run has a control plane of its own, since it changes the cluster."""
    sizes = (60, 600) if scale else (60,)
    near, far = [_narrow_all(size) for size in sizes], _narrow_all(sizes[-1], _ROUND_TRIP)
    if scale:
        (small, _), (large, reviews) = near
        detail = f"{large}, {reviews:,} access reviews; {small}"
        verdict("narrow --all, 600 bindings against 60: time", large.seconds / small.seconds, at_most=11, detail=detail)
    work = f"narrow --all, {sizes[-1]} bindings, 30 ms away: time"
    verdict(work, far[0].seconds / near[-1][0].seconds, at_most=3, detail=str(far[0]))


def _narrow_all(count, round_trip=0.0):
    """The run, and how many access reviews it made. The log is a stand-in."""
    places = {f"app-{number}": f"team-{number // _ACCOUNTS_IN_A_NAMESPACE}" for number in range(count)}
    with lab.ControlPlane() as plane, contextlib.ExitStack() as stack:
        namespaces = ({"metadata": {"name": each}} for each in sorted(set(places.values())))
        plane.apply({"apiVersion": "v1", "kind": "Namespace", **each} for each in namespaces)
        plane.apply(binding(name, "cluster-admin", user(account(name, place))) for name, place in places.items())
        log = day_log(plane.folder, *(each for pair in places.items() for each in _work(*pair)), name="day.log")
        kubeconfig = stack.enter_context(_far_away(plane, round_trip)) if round_trip else plane.kubeconfig
        mark = plane.mark()
        run = measure(TOOL, "narrow", "--all", "--audit-log", log, "--yes", "--kubeconfig", kubeconfig, times=1)
        if f"{count} of {count} bindings are replaced" not in run.output:
            raise SystemExit(f"narrow left some bindings:\n{run.output[-2000:]}")
        return run, sum("/subjectaccessreviews" in each["requestURI"] for each in plane.events_since(mark))


def _work(name, namespace):
    core, apps, leases = (
        f"/{api}/v1/namespaces/{namespace}" for api in ("api", "apis/apps", "apis/coordination.k8s.io")
    )
    watched = (f"{core}/pods", f"{core}/services", f"{apps}/deployments", "/api/v1/nodes")
    requests = [(verb, path) for path in watched for verb in ("list", "watch")]
    requests += [("get", f"{core}/configmaps/{name}"), ("create", f"{core}/events")]
    requests += [(verb, f"{leases}/leases/{name}") for verb in ("get", "update")]
    return [allowed(account(name, namespace), verb, path) for verb, path in requests]


@contextlib.contextmanager
def _far_away(plane, round_trip):
    """A kubeconfig for a relay on loopback that holds all bytes for half the round trip, those of TLS too."""
    loop = asyncio.new_event_loop()

    async def carry(reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                loop.call_later(round_trip / 2, writer.write, data)
        loop.call_later(round_trip, writer.close)

    async def relay(reader, writer):
        await asyncio.sleep(round_trip)
        from_server, to_server = await asyncio.open_connection("127.0.0.1", plane.port)
        await asyncio.gather(carry(reader, to_server), carry(from_server, writer))

    async def close():
        server.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        await asyncio.sleep(2 * round_trip)

    server = loop.run_until_complete(asyncio.start_server(relay, "127.0.0.1", 0))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    config = yaml.safe_load(Path(plane.kubeconfig).read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    (plane.folder / "far-away.json").write_text(json.dumps(config))
    try:
        yield plane.folder / "far-away.json"
    finally:
        asyncio.run_coroutine_threadsafe(close(), loop).result(30)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
