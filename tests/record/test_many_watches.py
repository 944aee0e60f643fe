"""The relay and the proxy under the usual soft limit of 1,024 open files."""

import json
import resource
import subprocess
import sys

import pytest

from recording_scenes import WEB, bearer, deploy, ended, errors_in, left, prepared, recording, replicas
from scenes import command

pytestmark = pytest.mark.matrix

WATCHER = """
import asyncio, contextlib, json, os, resource, ssl, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
asyncio.sslproto.SSLProtocol.max_size = 16384
count, path, *target = sys.argv[1:]
if not target:
    config = json.load(open(os.environ["KUBECONFIG"]))
    target = config["clusters"][0]["cluster"]["server"].split(":")[2], "Bearer " + config["users"][0]["user"]["token"]
tls, at_once, held = ssl._create_unverified_context(), asyncio.Semaphore(500), []

async def watch():
    reader, writer = await asyncio.open_connection("127.0.0.1", target[0], ssl=tls)
    writer.write(f"GET {path}?watch=1&resourceVersion=0 HTTP/1.1\\r\\n".encode())
    writer.write(f"Host: relay\\r\\nAuthorization: {target[1]}\\r\\n\\r\\n".encode())
    await reader.readuntil(b"ADDED")
    held.append(writer)

async def attempt():
    async with at_once:
        with contextlib.suppress(OSError, EOFError, asyncio.TimeoutError):
            await asyncio.wait_for(watch(), 60)

async def main():
    await asyncio.wait([asyncio.create_task(attempt()) for _ in range(int(count))], timeout=240)
    print("holding", sum(not each.is_closing() for each in held), flush=True)
    sys.stdin.read()
    os._exit(0)

asyncio.run(main())
"""


@pytest.fixture
def web(full_plane):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 11_000:
        pytest.skip("5,000 watches need a hard limit of 11,000 open files")
    return prepared(full_plane)


def watcher(count):
    return [sys.executable, "-c", WATCHER, str(count), f"{WEB}/configmaps"]


@pytest.mark.parametrize(("limits", "count", "held"), [("1024:", 5000, 5000), ("1024:1024", 600, 448)])
def test_the_relay_holds_5000_watches_and_reports_those_that_it_has_no_room_for(web, limits, count, held):
    with recording(web, under=["prlimit", f"--nofile={limits}"]) as process:
        line = [*watcher(count), deploy(web)[0]["KUBERNETES_SERVICE_PORT"], bearer(web)["Authorization"]]
        with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:
            holding = int(client.stdout.readline().split()[1])
            code, report = ended(process)
    lost = errors_in(report).get("incomplete", {"details": {"calls": 0}})["details"]["calls"]
    # The API server's connection to the webhook takes a place too.
    assert held - 2 * (held < count) <= holding <= held
    assert (code, holding + lost) == (int(held < count), count)
    assert (left(web), replicas(web)) == ([], [{}, {}])


@pytest.mark.parametrize(("hard", "count", "code"), [(11_000, 5000, 0), (1024, 600, 1)])
def test_so_does_the_proxy(web, hard, count, code):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))

    words = ["record", "--kubeconfig", web.kubeconfig, "-o", "json", "--", *watcher(count)]
    done = command(*words, preexec_fn=limit, timeout=360)
    assert (done.returncode, "incomplete" in errors_in(json.loads(done.stdout))) == (code, bool(code))
    assert f"holding {448 if code else count}\n" in done.stderr
