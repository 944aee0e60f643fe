"""An operator built on kopf, and its work."""

import sys
from pathlib import Path

from lab import programs
from real_clients import manifests
from real_clients.client import Program

GROUP = "trial.example"
_KOPF = "kopf==1.44.6"
_VERSION = {
    "name": "v1",
    "served": True,
    "storage": True,
    "subresources": {"status": {}},
    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
}


class Kopf(Program):
    name = "kopf"

    def prepare(self):
        super().prepare()
        self._packages = programs.cached(
            f"{_KOPF}+{sys.implementation.cache_tag}",
            lambda folder: programs.uv(
                "pip", "install", "--compile-bytecode", "--python", sys.executable, "--target", folder, _KOPF
            ),
        )
        names = {"kind": "Site", "plural": "sites"}
        spec = {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [_VERSION]}
        self.put(manifests.item("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", f"sites.{GROUP}", spec=spec))

    def command(self):
        settings = [f"KUBECONFIG={self.kubeconfig}", f"PYTHONPATH={self._packages}"]
        handlers = Path(__file__).with_name("site_handlers.py")
        return ["env", *settings, sys.executable, "-m", "kopf", "run", "--standalone", "--all-namespaces", handlers]

    def work(self, word):
        place = self.new_namespace(word)
        path = self._site(place, word)
        self.change(path, text="second")
        self.wait_for_status("the Site's update", path, update="done")
        page = f"/api/v1/namespaces/{place}/configmaps/{word}"
        self.wait_for("the new text", page, lambda found: found["data"]["text"] == "second")

    def rare_events(self):
        return {"deleting a custom resource": self._deletion}

    def _deletion(self):
        path = self._site(self.new_namespace("retired"), "retired")
        self.cluster.api.delete(path)
        self.wait_until_gone("the Site to go", path)

    def _site(self, place, name):
        path = self.put(manifests.item(f"{GROUP}/v1", "Site", place, name, spec={"text": "first"}))
        self.wait_for_status("the Site's children", path, create="done")
        return path
