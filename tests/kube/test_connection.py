"""Kubeconfigs as kubectl takes them, and the Python client's traps, against a real API server."""

import base64
import copy
import json
import os
import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading

import pytest
import yaml

import rbac_repair
from lab import faults
from rbac_repair import ClusterError, InputError
from rbac_repair.kube.reviews import who_am_i
from rbac_repair.model.objects import Ref
from scenes import RBAC, binding, command, role, user

TOKEN = "s3cret-t0ken"


@pytest.fixture
def admin(plane):
    return yaml.safe_load(plane.kubeconfig.read_text())


@pytest.fixture
def robot_token(plane):
    plane.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot", "namespace": "default"}})
    return plane.api.post("/api/v1/namespaces/default/serviceaccounts/robot/token", {"spec": {}})["status"]["token"]


def saved(path, config, **user_entry):
    config = copy.deepcopy(config)
    if user_entry:
        config["users"][0]["user"] = user_entry
    path.write_text(yaml.safe_dump(config))
    return path


def caller(kubeconfig=None, **options):
    with rbac_repair.connect(kubeconfig, **options) as cluster:
        return who_am_i(cluster).user


def plugin(script):
    api = "client.authentication.k8s.io/v1"
    return {"apiVersion": api, "command": sys.executable, "args": ["-c", script]}


def issuing(**status):
    reply = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}
    return plugin(f"print({json.dumps(reply)!r})")


def test_each_fault_of_access_gets_one_line_and_its_exit_code(plane, admin, tmp_path):
    (tmp_path / "broken").write_text(f"users:\n- user:\n    token: {TOKEN}: [\n")
    stranger = copy.deepcopy(admin)
    del stranger["clusters"][0]["cluster"]["certificate-authority-data"]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = faults.kubeconfig_of({"server": f"https://jo:{TOKEN}@127.0.0.1:{closed.getsockname()[1]}"})
        for kubeconfig, code, words in (
            (tmp_path / "absent", 2, "No kubeconfig at"),
            (tmp_path / "broken", 2, "line 3"),
            (saved(tmp_path / "split", admin, token=f"{TOKEN}\nmore"), 2, "line break"),
            (saved(tmp_path / "nowhere", nowhere), 3, "connection refused"),
            (saved(tmp_path / "stranger", stranger), 3, "certificate is not trusted"),
            (saved(tmp_path / "expired", admin, token=TOKEN), 3, "rejects the kubeconfig's credentials"),
            (plane.kubeconfig_for("nobody"), 3, "may not list clusterroles"),
        ):
            done = command("repair", kubeconfig=kubeconfig)
            assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (code, "", 1), done.stderr
            assert words in done.stderr
            assert TOKEN not in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_kubeconfig_is_read_however_it_was_saved_and_finds_its_files_beside_it(admin, tmp_path, encoding):
    folder = tmp_path / "mes accès"
    folder.mkdir()
    for entry in (admin["users"][0]["user"], admin["clusters"][0]["cluster"]):
        for key in [key for key in entry if key.endswith("-data")]:
            pem = base64.b64decode(entry.pop(key)).decode()
            (folder / key).write_text(pem, encoding, newline="\r\n")
            entry[key.removesuffix("-data")] = key
    (folder / "config").write_text(f"# mine\n---\n---\n{yaml.safe_dump(admin)}", encoding, newline="\r\n")
    assert caller(folder / "config") == "admin"


def test_of_several_kubeconfigs_the_first_wins_as_in_kubectl(plane, tmp_path, monkeypatch):
    paths = []
    for name in ("first", "second"):
        own = yaml.safe_load(plane.kubeconfig_for(name).read_text())
        own["users"][0]["name"] = own["contexts"][0]["name"] = own["current-context"] = name
        own["contexts"][0]["context"]["user"] = name
        paths.append(str(saved(tmp_path / name, own)))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join([str(tmp_path / "absent"), *paths]))
    assert caller() == "first"
    assert caller(context="second") == "second"
    with pytest.raises(InputError, match="Choose from: first, second"):
        caller(context="third")


def test_impersonation_in_a_kubeconfig_is_honoured(admin, tmp_path):
    acting = {**admin["users"][0]["user"], "as": "zoë", "as-groups": ["devs", "ops"]}
    with rbac_repair.connect(saved(tmp_path / "config", admin, **acting)) as cluster:
        assert who_am_i(cluster) == ("zoë", ("devs", "ops", "system:authenticated"))


def test_a_token_file_may_end_in_a_line_break(admin, robot_token, tmp_path):
    (tmp_path / "token").write_text(f"{robot_token}\n")
    assert caller(saved(tmp_path / "config", admin, tokenFile="token")) == "system:serviceaccount:default:robot"


def test_an_exec_plugin_gives_a_token_or_a_certificate(admin, robot_token, tmp_path):
    assert caller(saved(tmp_path / "token", admin, exec=issuing(token=robot_token))).endswith(":robot")
    pems = {key: base64.b64decode(value).decode() for key, value in admin["users"][0]["user"].items()}
    certificate = issuing(clientCertificateData=pems["client-certificate-data"], clientKeyData=pems["client-key-data"])
    assert caller(saved(tmp_path / "certificate", admin, exec=certificate)) == "admin"


@pytest.mark.parametrize(
    ("script", "words"), [(f"raise SystemExit({TOKEN!r})", "plugin failed"), ("import time; time.sleep(4)", "in time")]
)
def test_no_request_goes_out_when_the_exec_plugin_fails_or_hangs(plane, tmp_path, script, words):
    with faults.FaultyProxy(plane) as proxy:
        kubeconfig = saved(tmp_path / "config", faults.kubeconfig_of({"server": proxy.url}), exec=plugin(script))
        with pytest.raises(ClusterError, match=words) as caught:
            caller(kubeconfig, timeout=2)
    assert proxy.calls == []
    assert TOKEN not in str(caught.value)


def test_no_key_is_left_in_a_temporary_file_by_a_signal(plane, tmp_path):
    script = "import rbac_repair, sys; rbac_repair.check(rbac_repair.connect(sys.argv[1])); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": {**os.environ, "TMPDIR": str(tmp_path)}}
    with subprocess.Popen([sys.executable, "-c", script, plane.kubeconfig], **pipes) as process:
        assert process.stdout.readline() == b"\n"
        process.send_signal(signal.SIGTERM)
    assert list(tmp_path.iterdir()) == []


def test_odd_names_reach_their_own_objects_and_an_empty_one_reaches_none(plane):
    names = ["a b?c#d", "a b", "é\nx:y"]
    plane.apply(role(name) for name in names)
    with rbac_repair.connect(plane.kubeconfig) as cluster:
        found = [cluster.get(Ref("ClusterRole", "", name)) for name in names]
        assert [obj["metadata"]["name"] for obj in found] == names
        cluster.delete(found[0])
        with pytest.raises(InputError, match="cannot be the name"):
            cluster.delete({**found[1], "metadata": {**found[1]["metadata"], "name": ""}})
    left = {item["metadata"]["name"] for item in plane.api.get(f"{RBAC}/clusterroles")["items"]}
    assert left & set(names) == set(names[1:])


def test_an_update_or_a_delete_of_an_object_that_has_moved_on_is_refused(plane):
    [read] = plane.apply(role("moving"))
    plane.api.patch(f"{RBAC}/clusterroles/moving", {"metadata": {"labels": {"edited": "yes"}}})
    with rbac_repair.connect(plane.kubeconfig) as cluster:
        for write in (cluster.update, cluster.delete):
            with pytest.raises(ClusterError) as caught:
                write(read)
            assert caught.value.status == 409


def test_the_caller_is_known_on_servers_that_cannot_be_asked_directly(any_plane):
    any_plane.apply(binding("jo", "cluster-admin", user("jo")))
    assert caller(any_plane.kubeconfig_for("jo")) == "jo"


@pytest.mark.parametrize("dump", [yaml.safe_dump, lambda config: json.dumps(config, indent=1)])
def test_the_last_of_a_repeated_key_wins_as_in_kubectl(plane, admin, tmp_path, dump):
    key = '"current-context"' if dump is not yaml.safe_dump else "current-context"
    text = dump(admin).replace(key, f'{key}: "gone"{"," if dump is not yaml.safe_dump else ""}\n{key}')
    (tmp_path / "config").write_text(text)
    assert plane.kubectl("get", "namespaces", kubeconfig=tmp_path / "config").stdout
    assert caller(tmp_path / "config") == "admin"


def test_a_socks_proxy_is_used_and_looks_up_the_name(plane, admin, tmp_path):
    asked = []

    class Socks(socketserver.BaseRequestHandler):
        def handle(self):
            client = self.request
            client.recv(client.recv(2)[1])
            client.sendall(b"\5\0")
            asked.append(client.recv(client.recv(5)[4] + 2)[:-2])
            client.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", plane.port)) as server:
                while data := (ready := select.select([client, server], [], [])[0][0]).recv(65536):
                    (server if ready is client else client).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        address = f"socks5://127.0.0.1:{proxy.server_address[1]}"
        admin["clusters"][0]["cluster"] |= {"server": f"https://localhost:{plane.port}", "proxy-url": address}
        try:
            assert caller(saved(tmp_path / "config", admin)) == "admin"
        finally:
            proxy.shutdown()
    assert set(asked) == {b"localhost"}


def test_a_sign_in_may_outlast_a_call_and_its_prompt_is_seen(admin, robot_token, tmp_path, monkeypatch, capfd):
    slow = issuing(token=robot_token)
    slow["args"][1] = f"import sys, time; sys.stderr.write('Open your browser'); time.sleep(4); {slow['args'][1]}"
    monkeypatch.setattr("rbac_repair.kube.transport.CALL_SECONDS", 3.0)
    assert caller(saved(tmp_path / "config", admin, exec=slow)).endswith(":robot")
    assert capfd.readouterr().err == "Open your browser"
