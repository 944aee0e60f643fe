"""What all clients under trial have in common."""

import time

import yaml

from lab.processes import Daemon
from real_clients import manifests

HOME = "ops"
_PATIENCE = 60
_PATIENCE_ONCE_REFUSED = 8


class UnfinishedError(Exception):
    """The client did not get its work done."""


class Client:
    """A subclass sets `name` and defines `work`, which is called with a new word for each shift."""

    name = ""
    groups = ()
    narrow_arguments = ()
    """What a person would add if `narrow` stopped."""
    retries = False
    """Whether it goes on asking for what it was refused."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.kubeconfig = cluster.kubeconfig_for(self.user, self.groups)
        self.folder = cluster.folder / "clients" / self.name
        self.folder.mkdir(parents=True)

    @property
    def user(self):
        return f"system:serviceaccount:{HOME}:{self.name}"

    def prepare(self):
        """What the admin does before the first day."""
        self.put(manifests.item("v1", "ServiceAccount", HOME, self.name))

    def start(self):
        pass

    def stop(self):
        pass

    def check(self):
        pass

    def work(self, word):
        raise NotImplementedError

    def rare_events(self):
        """Label and function of each thing that does not happen on the first day."""
        return {}

    def new_namespace(self, word):
        name = f"{self.name}-{word}"
        self.cluster.add_namespace(name)
        return name

    def put(self, item):
        """Create an object as the admin, and return its path."""
        self.cluster.api.create_or_replace(item)
        return self.cluster.api.path_of(item)

    def change(self, path, **spec):
        self.cluster.api.patch(path, {"spec": spec})

    def wait(self, what, predicate):
        start = time.monotonic()
        while not (result := predicate()):
            self.check()
            waited = time.monotonic() - start
            if waited > _PATIENCE or (waited > _PATIENCE_ONCE_REFUSED and self.cluster.refusals.of(self.user)):
                raise UnfinishedError(f"Waited in vain for {what}.")
            time.sleep(0.15)
        return result

    def wait_for(self, what, path, holds=bool):
        """Until the object exists and `holds` is true of it."""
        return self.wait(what, lambda: (found := self.cluster.find(path)) and holds(found) and found)

    def wait_for_status(self, what, path, **wanted):
        """The server leaves out a field that is zero."""

        def holds(found):
            status = found.get("status", {})
            current = status.get("observedGeneration") in (None, found["metadata"].get("generation"))
            return current and all(status.get(key, 0) == value for key, value in wanted.items())

        return self.wait_for(what, path, holds)

    def wait_until_gone(self, what, path):
        self.wait(what, lambda: not self.cluster.find(path))

    def run(self, program, *words, input=""):
        done = self.cluster.run(program, f"--kubeconfig={self.kubeconfig}", *words, home=self.folder, input=input)
        if done.returncode:
            raise UnfinishedError(f"{program.name} {words[0]}: {done.stderr.strip()[-400:]}")
        return done.stdout

    def kubectl(self, *words, input=""):
        return self.run(self.cluster.bin / "kubectl", *words, input=input)

    def apply(self, objects, outcome):
        """`outcome` is what kubectl must say of each object, such as "created"."""
        said = self.kubectl("apply", "-f", "-", input=yaml.safe_dump_all(objects))
        if [line.split()[-1] for line in said.splitlines()] != [outcome] * len(objects):
            raise UnfinishedError(f"Not every object was {outcome}: {said}")


class Program(Client):
    """A client that keeps running. A subclass also defines `command`."""

    retries = True
    _daemon = None

    def command(self):
        raise NotImplementedError

    def start(self):
        self._daemon = Daemon(self.command(), self.folder / f"{self.name}.log")

    def stop(self):
        if self._daemon:
            self._daemon.stop()
            self._daemon = None

    def check(self):
        try:
            self._daemon.check()
        except RuntimeError as error:
            raise UnfinishedError(str(error)) from None


class Leader(Program):
    """One of Kubernetes' own programs, with leader election on a Lease of its own."""

    def start(self):
        # A night would have let the last holder's Lease run out.
        lease = f"/apis/coordination.k8s.io/v1/namespaces/{HOME}/leases/{self.name}"
        if self.cluster.find(lease):
            self.change(lease, holderIdentity="")
        super().start()

    def flags(self):
        return [
            f"--kubeconfig={self.kubeconfig}",
            "--secure-port=0",
            "--leader-elect=true",
            f"--leader-elect-resource-namespace={HOME}",
            f"--leader-elect-resource-name={self.name}",
        ]
