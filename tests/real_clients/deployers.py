"""Helm and kubectl, as pipelines run them."""

import yaml

from lab import programs
from real_clients import manifests
from real_clients.client import Client


class Helm(Client):
    name = "helm"
    place = "shop"

    def prepare(self):
        super().prepare()
        self.cluster.add_namespace(self.place)
        self._program = programs.prefix("kubernetes-helm==3.19.0") / "bin/helm"
        self._releases = []
        self._chart = self.folder / "chart"
        (self._chart / "templates").mkdir(parents=True)
        (self._chart / "Chart.yaml").write_text("apiVersion: v2\nname: shop\nversion: 1.0.0\n")
        objects = manifests.application(self.place, "{{ .Release.Name }}", "{{ .Release.Revision }}")
        (self._chart / "templates/all.yaml").write_text(yaml.safe_dump_all(objects))

    def work(self, word):
        if self._releases:
            self._helm("upgrade", self._releases[-1], self._chart)
        self._helm("install", word, self._chart)
        self._releases.append(word)
        self._helm("upgrade", word, self._chart)

    def rare_events(self):
        """Each acts on a release of the first day, which is there whatever was refused since."""
        first, second = self._releases[:2]
        return {
            "a rollback": lambda: self._helm("rollback", first),
            "an upgrade past --history-max": lambda: self._helm("upgrade", second, self._chart, "--history-max=2"),
            "an uninstall": lambda: self._helm("uninstall", first),
        }

    def _helm(self, *words):
        self.run(self._program, *words, f"--namespace={self.place}")


class Pipeline(Client):
    name = "ci"
    place = "staging"

    def prepare(self):
        super().prepare()
        self.cluster.add_namespace(self.place)
        self._applied = []

    def work(self, word):
        objects = manifests.application(self.place, word)
        self.apply(objects, "created")
        self._applied.append(word)
        self.apply(objects, "unchanged")

    def rare_events(self):
        changed = manifests.application(self.place, self._applied[0], release=2)
        return {"an apply that changes something": lambda: self.apply(changed, "configured")}


class Previews(Client):
    name = "previews"
    _number = 0

    @property
    def narrow_arguments(self):
        return ("--new-namespaces", self.user)

    def work(self, word):
        self._number += 1
        place = f"pr-{self._number}"
        self.kubectl("create", "namespace", place)
        self.apply(manifests.application(place, word), "created")

    def rare_events(self):
        return {"deleting a namespace": lambda: self.kubectl("delete", "namespace", "pr-1", "--wait=false")}
