"""CoreDNS, Prometheus and Traefik, which watch the cluster and serve what they see on loopback."""

import contextlib
import http.client
import json
import socket

from lab import programs
from lab.api import Api
from lab.processes import reserve_port
from real_clients import manifests
from real_clients.client import Program


class Server(Program):
    package = ""

    def __init__(self, cluster):
        super().__init__(cluster)
        self.program = programs.prefix(self.package) / "bin" / self.name
        self._ports = contextlib.ExitStack()

    def start(self):
        self.port = reserve_port(self._ports)
        super().start()

    def stop(self):
        super().stop()
        self._ports.close()

    def page(self, path):
        """What the server answers, as text. It is empty until the server listens."""
        with contextlib.closing(Api(self.port)) as api, contextlib.suppress(OSError, http.client.HTTPException):
            return json.dumps(api.request("GET", path)[1])
        return ""


class CoreDNS(Server):
    name = "coredns"
    package = "coredns==1.8.4"

    def command(self):
        plugin = f"kubernetes cluster.local {{\nkubeconfig {self.kubeconfig} lab\n}}"
        (self.folder / "Corefile").write_text(f".:{self.port} {{\nbind 127.0.0.1\n{plugin}\n}}\n")
        return [self.program, "-conf", self.folder / "Corefile"]

    def work(self, word):
        place = self.new_namespace(word)
        address = self.cluster.find(self.put(manifests.service(place, word)))["spec"]["clusterIP"]
        name = f"{word}.{place}.svc.cluster.local"
        self.wait(f"{name} to resolve", lambda: socket.inet_aton(address) in self._answer(name))

    def _answer(self, name):
        labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp, contextlib.suppress(OSError):
            udp.settimeout(0.5)
            udp.sendto(b"\0\1\1\0\0\1\0\0\0\0\0\0" + labels + b"\0\0\1\0\1", ("127.0.0.1", self.port))
            return udp.recv(512)
        return b""


class Prometheus(Server):
    name = "prometheus"
    package = "prometheus==2.34.0"

    def command(self):
        roles = ("node", "pod", "service", "endpoints", "ingress")
        job = {
            "job_name": "cluster",
            "kubernetes_sd_configs": [{"role": role, "kubeconfig_file": str(self.kubeconfig)} for role in roles],
            # Every target is dropped, so that nothing is scraped.
            "relabel_configs": [{"action": "drop", "source_labels": ["__address__"], "regex": ".*"}],
        }
        settings = self.folder / "prometheus.yml"
        settings.write_text(json.dumps({"scrape_configs": [job]}))
        return [self.program, f"--config.file={settings}", f"--web.listen-address=127.0.0.1:{self.port}"]

    def work(self, word):
        place = self.new_namespace(word)
        self.put(manifests.pod(place, place))
        self.put(manifests.service(place, place))
        labels = [f'"__meta_kubernetes_{kind}_name": "{place}"' for kind in ("pod", "service")]
        labels.append('"__meta_kubernetes_node_name"')
        self.wait("the new targets", lambda: all(map(self.page("/api/v1/targets").__contains__, labels)))


class Traefik(Server):
    name = "traefik"
    package = "traefik==3.7.1"

    def command(self):
        return [
            "env",
            f"KUBECONFIG={self.kubeconfig}",
            self.program,
            "--global.checknewversion=false",
            "--global.sendanonymoususage=false",
            f"--entrypoints.web.address=127.0.0.1:{reserve_port(self._ports)}",
            f"--entrypoints.traefik.address=127.0.0.1:{self.port}",
            "--api.insecure=true",
            "--api.dashboard=false",
            "--providers.providersthrottleduration=200ms",
            "--providers.kubernetesingress.allowemptyservices=true",
            "--providers.kubernetesingress.ingressendpoint.hostname=localhost",
        ]

    def work(self, word):
        place = self.new_namespace(word)
        host = f"{word}.invalid"
        self.put(manifests.service(place, word))
        backend = {"service": {"name": word, "port": {"number": 80}}}
        rule = {"host": host, "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}
        path = self.put(manifests.item("networking.k8s.io/v1", "Ingress", place, word, spec={"rules": [rule]}))
        self.wait("a route", lambda: host in self.page("/api/http/routers"))
        self.wait_for("the Ingress to get an address", path, lambda found: found["status"]["loadBalancer"])
