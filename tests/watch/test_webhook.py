"""Events that are sent to a running watcher."""

import contextlib
import gzip
import json
import signal
import ssl

import pytest

import lab
import rbac_repair
from audit_samples import APP, allowed, google, hours_ago, lines
from rbac_repair.features.watch.inbox import MOST_BATCH_BYTES
from watching import QUIET, TOKEN, Watching, Webhook, counts, gaps, stored


@pytest.fixture
def webhook(tmp_path):
    with contextlib.ExitStack() as cleanup:
        yield Webhook(tmp_path, cleanup)


def ask(resource):
    return allowed(APP, "list", f"/api/v1/namespaces/web/{resource}", stageTimestamp=hours_ago(0))


def test_only_senders_with_credentials_are_counted_in_whatever_form_they_send(plane, webhook):
    with Watching(plane, *webhook.arguments, *QUIET).ready() as watcher:
        assert {webhook.send([ask("forged")], token=token)[0] for token in ("", TOKEN[:-1], "é")} == {401}
        with pytest.raises((ssl.SSLError, ConnectionError)):
            webhook.send([ask("forged")], token="", certificate=plane.authority.issue("system:node:n1"))
        cloud = google(ask("cloud")) | {"timestamp": hours_ago(0)}
        replies = [
            webhook.send([ask("certificate")], token="", certificate=webhook.sender),
            webhook.send([ask("token")], path="/any/path?timeout=30s"),
            webhook.send(lines([ask("lines"), {"log": json.dumps(ask("wrapped"))}])),
            webhook.send(json.dumps([ask("array"), cloud])),
            webhook.send(gzip.compress(lines([ask("gzip")]).encode()), headers={"Content-Encoding": "gzip"}),
            webhook.send(None, token="", method="GET", path="/healthz"),
        ]
        assert {status for status, _ in replies} == {200}
        lab.eventually(lambda: webhook.gauge("watch_events_total") == 7 and webhook.gauge("enforced"))
        assert watcher.end() == 0
    assert counts(plane, APP) == dict.fromkeys(
        ["certificate", "token", "lines", "wrapped", "array", "cloud", "gzip"], 1
    )
    assert not gaps(plane)
    assert not stored(plane).watchers[0].is_running
    assert TOKEN not in watcher.log.read_text()


def test_what_is_lost_is_a_gap(plane, webhook):
    with Watching(plane, *webhook.arguments, *QUIET).ready():
        webhook.send([ask("pods")])
        # The answer comes although no byte of the body is ever sent.
        assert webhook.send(None, headers={"Content-Length": str(MOST_BATCH_BYTES + 1)})[0] == 413
        bomb = gzip.compress(b" " * (4 * MOST_BATCH_BYTES))
        assert webhook.send(bomb, headers={"Content-Encoding": "gzip"})[0] == 413
        webhook.send(json.dumps({"items": [ask("secrets")]})[:150])
        lab.eventually(lambda: len(set(gaps(plane))) == 2)
        assert webhook.gauge("watch_dropped_batches_total") == 2
        webhook.send([ask("pods")])
    with Watching(plane, *webhook.arguments, *QUIET).ready():
        assert "the watcher was not running" in gaps(plane)


@pytest.mark.matrix
def test_a_flood_is_answered_at_once_and_dropped_with_a_gap(new_plane, webhook):
    plane, batch = new_plane(), json.dumps({"items": [ask("pods")] * 5000})
    with Watching(plane, *webhook.arguments, *QUIET).ready() as watcher:
        # While the API server is frozen, the watcher waits for its save and counts nothing.
        server = plane._daemons["kube-apiserver"].process
        server.send_signal(signal.SIGSTOP)
        sent = 0
        while not webhook.gauge("watch_dropped_batches_total"):
            assert webhook.send(batch)[0] == 200
            sent += 1
            assert sent < 2000
        server.send_signal(signal.SIGCONT)
        dropped = webhook.gauge("watch_dropped_batches_total")
        assert watcher.end() == 0
    assert counts(plane, APP) == {"pods": 5000 * (sent - dropped)}
    assert gaps(plane) == ["events came faster than the watcher could count them"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tls_cert_file": None}, "only over TLS"),
        ({"token_file": None}, "Anyone could send"),
        ({"token_file": "short"}, "16 characters or more"),
        ({"tls_private_key_file": "short"}, "no matching pair"),
        ({"client_ca_file": "short"}, "holds no certificate"),
        ({"listen": "8443"}, "not an address with a port"),
        ({"listen": ""}, "are for the webhook"),
        ({"once": True}, "must keep running"),
        ({"repair": True, "report_only": True}, "A repair changes permissions"),
        ({"audit_log": "."}, "not a regular file"),
        ({"audit_log": "token=abc"}, "may hold credentials"),
        ({}, "no-kubeconfig"),
    ],
)
def test_it_does_not_start_open_or_half_set_up(webhook, tmp_path, monkeypatch, change, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "short").write_text("secret\n")
    given = dict(zip(webhook.arguments[::2], webhook.arguments[1::2], strict=True))
    options = {flag[2:].replace("-", "_"): value for flag, value in given.items() if flag != "--client-ca-file"}
    with pytest.raises(rbac_repair.InputError, match=cause):
        rbac_repair.watch(tmp_path / "no-kubeconfig", **options | change)
