"""The recorder, in front of real API servers."""

import contextlib
import http.client
import json
import os
import ssl
import subprocess
import sys
import textwrap
from base64 import b64decode
from pathlib import Path

import pytest
import yaml

import lab
import rbac_repair
from access_scenes import APP, READER, namespace, pending
from lab import faults
from lab.processes import SYSTEM_PATH
from rbac_repair.features.record.proxy import recording_proxy
from rbac_repair.features.record.pure.losses import Loss, Losses
from scenes import binding, command, user

OPERATOR = """
set -e
kubectl -n web get configmaps
rm -f "$0.seen"; kubectl -n web get configmaps --watch -o name > "$0.seen" & watcher=$!
trap 'kill $watcher' EXIT
kubectl -n web create configmap settings --from-literal=a=1
for try in $(seq 100); do grep -q settings "$0.seen" && break; sleep 0.1; done
grep settings "$0.seen"
kubectl -n web patch configmap settings -p '{"data": {"a": "2"}}'
"""


@pytest.fixture
def web(plane):
    plane.apply(namespace("web"))
    return plane


def environment(plane, **more):
    return {**os.environ, "PATH": f"{plane.bin}:{SYSTEM_PATH}", **more}


def record(plane, script, *options, tmp_path, kubeconfig=None, **more):
    path = tmp_path / "script.sh"
    path.write_text(textwrap.dedent(script))
    kubeconfig = kubeconfig or plane.kubeconfig
    return command("record", "--kubeconfig", kubeconfig, *options, "--", "sh", path, env=environment(plane, **more))


def run_again(plane, tmp_path):
    """The script, straight against the API server and as the application."""
    env = environment(plane, KUBECONFIG=str(plane.kubeconfig_for(APP)))
    done = subprocess.run(["sh", tmp_path / "script.sh"], env=env, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    return done.stdout


def granted(done):
    """(verb, resource, name) of each permission in the printed roles."""
    assert done.returncode == 0, done.stderr
    return {
        (verb, resource, name)
        for obj in yaml.safe_load_all(done.stdout)
        for rule in obj.get("rules", ())
        for verb in rule["verbs"]
        for resource in rule.get("resources") or rule["nonResourceURLs"]
        for name in rule.get("resourceNames", [""])
    }


@contextlib.contextmanager
def proxied(kubeconfig, losses=None):
    """A client of the proxy with no credentials, the header that it needs, and the exchanges so far."""
    seen, losses = [], Losses() if losses is None else losses
    with rbac_repair.connect(kubeconfig) as cluster, recording_proxy(cluster.transport, seen.append, losses) as config:
        server = config["clusters"][0]["cluster"]
        tls = ssl.create_default_context(cadata=b64decode(server["certificate-authority-data"]).decode())
        tls.verify_flags |= ssl.VERIFY_X509_STRICT
        host, port = server["server"].removeprefix("https://").split(":")
        assert host == "127.0.0.1"
        with contextlib.closing(lab.Api(int(port), tls)) as api:
            yield api, {"Authorization": f"Bearer {config['users'][0]['user']['token']}"}, seen


def test_a_script_that_lists_watches_creates_and_patches_then_runs_with_only_the_printed_role(web, tmp_path):
    done = record(web, OPERATOR, "--subject", APP, tmp_path=tmp_path)
    assert granted(done) == {
        *((verb, "configmaps", "") for verb in ("list", "watch", "get", "create", "update", "patch", "delete")),
        *((verb, "events", "") for verb in ("create", "patch")),
    }
    assert "configmap/settings patched" in done.stderr
    assert [obj["kind"] for obj in web.apply(done.stdout)] == ["Role", "RoleBinding"]
    web.api.delete("/api/v1/namespaces/web/configmaps/settings")
    assert "configmap/settings patched" in run_again(web, tmp_path)


def test_a_risky_permission_loses_its_names_only_with_consent(web, tmp_path):
    script = (
        "for name in one two; do kubectl -n web get secret $name --ignore-not-found; done; kubectl -n web get secrets"
    )

    def names(*words):
        done = record(web, script, "--subject", APP, *words, tmp_path=tmp_path)
        return {name for verb, resource, name in granted(done) if (verb, resource) == ("get", "secrets")}

    assert (names(), names("--allow-risky")) == ({"one", "two"}, {""})


def test_the_role_covers_the_checks_that_no_url_shows_and_names_that_change(web, tmp_path):
    script = """
        set -e
        echo '{apiVersion: v1, kind: ServiceAccount, metadata: {name: made}}' > "$0.yaml"
        sed -i '1i ---' "$0.yaml"
        kubectl -n web apply --server-side -f "$0.yaml"
        made=$(echo '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "x-"}}' |
            kubectl -n web create -o name -f -)
        kubectl -n web label $made a=b
        kubectl -n web create role own --verb=get --resource=services
        kubectl -n web create rolebinding own --role=own --user=jo
        kubectl -n web create rolebinding other --clusterrole=reader --user=jo
    """
    web.apply(READER)
    done = record(web, script, "--subject", APP, tmp_path=tmp_path)
    hidden = {("create", "serviceaccounts", ""), ("get", "services", ""), ("bind", "clusterroles", "reader")}
    assert hidden | {("patch", "configmaps", "")} <= granted(done)
    web.kubectl("-n", "web", "delete", "serviceaccount/made", "role/own", "rolebinding/own", "rolebinding/other")
    web.apply(done.stdout)
    run_again(web, tmp_path)


def test_what_was_refused_is_filed_and_the_exit_code_is_passed_on(web, tmp_path):
    web.apply(READER, binding("reader", "reader", user(APP)))
    script = "kubectl -n web get configmaps; kubectl -n web get services || exit 9"
    done = record(web, script, "--as", APP, "--file-requests", "-o", "json", tmp_path=tmp_path)
    assert done.returncode == 9
    rows = json.loads(done.stdout)["rows"]
    assert [row["permission"] for row in rows] == [
        f"{verb} {kind} in web" for verb in ("list", "watch") for kind in ("configmaps", "services")
    ]
    assert [(row["subject"], row["permissions"]) for row in pending(web)] == [
        (APP, ["list services in web", "watch services in web"])
    ]

    unprivileged = record(web, script, "--file-requests", tmp_path=tmp_path, kubeconfig=web.kubeconfig_for(APP))
    assert "were not filed" in unprivileged.stderr
    assert "services" in unprivileged.stdout


def test_the_command_gets_a_private_kubeconfig_without_our_credentials(web, tmp_path):
    script = 'echo "at $KUBECONFIG"; stat -c "mode %a" "$KUBECONFIG"; cat "$KUBECONFIG"; env'
    done = record(web, script, tmp_path=tmp_path, KUBECONFIG=str(web.kubeconfig), HELM_KUBETOKEN="hunter2")
    assert (done.returncode, done.stdout) == (1, "")
    key = yaml.safe_load(web.kubeconfig.read_text())["users"][0]["user"]["client-key-data"]
    assert not any(secret in done.stderr for secret in (key, str(web.kubeconfig), "hunter2"))
    assert "mode 600" in done.stderr
    assert "nothing-recorded" in done.stderr
    assert not Path(done.stderr.splitlines()[0].removeprefix("at ")).parent.exists()


def test_only_the_token_opens_the_proxy_and_no_identity_passes_through_it(web):
    whoami = ("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    with proxied(web.kubeconfig_for("jo")) as (api, token, seen):
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é"}, {"Authorization": ""}):
            assert api.request("GET", "/api", headers=headers)[0] == 401
        code, body = api.request(*whoami, token | {"impersonate-user": "admin"})
        assert (code, "cannot impersonate" in body["message"]) == (403, True)
        assert seen == []
        assert api.request(*whoami, token)[1]["status"]["userInfo"]["username"] == "jo"
    with proxied(web.kubeconfig_for("jo")) as (api, _, _):
        assert api.request("GET", "/api", headers=token)[0] == 401


def test_the_childs_token_stays_at_the_proxy_and_faults_upstream_reach_the_child(web):
    def echo(exchange):
        exchange.answer(200, {name.lower(): value for name, value in exchange.headers.items()})

    choices = {"/echo": echo, "/reset": faults.reset, "/api": faults.cut_short}
    losses = Losses()
    with (
        faults.FaultyProxy(web, lambda call: choices[call.path]) as far,
        proxied(far.kubeconfig, losses) as (api, token, _),
    ):
        arrived = api.request("GET", "/echo", headers=token | {"X-Remote-User": "admin", "Cookie": "a=b"})[1]
        assert arrived.keys() == {"host", "accept", "user-agent", "content-type"}
        assert api.request("GET", "/reset", headers=token)[0] == 502
        with pytest.raises((OSError, http.client.HTTPException)):
            api.request("GET", "/api", headers=token)
    assert losses == {Loss.UNREACHABLE: 1}


@pytest.mark.matrix
@pytest.mark.parametrize(("code", "call"), [("incomplete", "--as=jo get pods"), ("missing-permission", "get pods")])
def test_a_refused_call_is_an_error_even_if_the_program_ends_well(web, tmp_path, code, call):
    web.apply(READER, binding("reader", "reader", user(APP)))
    script = f"kubectl -n web get configmaps; kubectl -n web {call}; true"
    done = record(web, script, "--as", APP, tmp_path=tmp_path)
    assert (done.returncode, f"--despite={code}" in done.stderr) == (1, True), done.stderr
    assert "configmaps" in done.stdout
    assert record(web, script, "--as", APP, "--despite", code, tmp_path=tmp_path).returncode == 0


@pytest.mark.matrix
@pytest.mark.node
def test_exec_and_port_forward_are_carried_over_websocket_and_refused_over_spdy(node_lab, tmp_path):
    cluster = node_lab()
    pod = cluster.start_pod("echo served > /index.html; httpd -f -p 8080 -h /", name="shell")
    lab.eventually(lambda: lab.is_ready(cluster.api.get(pod)), 60)
    fetch = "import sys, urllib.request as u; print(u.urlopen('http://' + sys.argv[1], timeout=20).read().decode())"
    script = f"""
        set -e
        echo piped | kubectl exec -i shell -- cat
        kubectl exec shell -- sh -c 'exit 3' || echo "code $?"
        KUBECTL_REMOTE_COMMAND_WEBSOCKETS=false kubectl exec shell -- true || true
        kubectl port-forward --address 127.0.0.1 shell :8080 > "$0.port" & forwarder=$!
        trap 'kill $forwarder' EXIT
        for try in $(seq 100); do grep -q Forwarding "$0.port" && break; sleep 0.1; done
        {sys.executable} -c "{fetch}" $(grep -om1 '127.0.0.1:[0-9]*' "$0.port")
    """
    done = record(cluster, script, "--subject", APP, "--despite", "incomplete", tmp_path=tmp_path)
    streams = {(verb, f"pods/{each}", "shell") for verb in ("get", "create") for each in ("exec", "portforward")}
    assert granted(done) == {("get", "pods", ""), *streams}
    for words in ("piped\n", "code 3\n", "served\n", "over WebSocket only", "over SPDY are refused"):
        assert words in done.stderr


def test_a_program_that_never_ends_is_stopped_by_a_signal_and_its_open_watch_is_in_the_role(web):
    watcher = (
        "from kubernetes import client, config, watch\n"
        "config.load_kube_config()\n"
        # Without a version the server waits for its cache to catch up with etcd, and may time out.
        "for _ in watch.Watch().stream(client.CoreV1Api().list_namespace, resource_version='0'):\n"
        "    print('watching', flush=True)"
    )
    words = [sys.executable, "-m", "rbac_repair", "record", "--kubeconfig", web.kubeconfig, "--"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*words, sys.executable, "-c", watcher], **pipes) as process:
        first = process.stderr.readline()
        process.terminate()
        output, errors = process.communicate(timeout=30)
    assert first == "watching\n", first + errors
    assert (process.returncode, "Traceback" in errors) == (143, False)
    assert next(yaml.safe_load_all(output))["rules"] == [
        {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list", "watch"]}
    ]
