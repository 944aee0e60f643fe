"""Taking a chart through its life with real Helm, as someone who is not an admin."""

import subprocess
from pathlib import Path

import lab
from installing import USER

CHART = Path(__file__).parents[1] / "fixtures/chart"
NAMESPACE = "shop"
_PACKAGES = {3: "kubernetes-helm==3.19.0", 4: "kubernetes-helm==4.2.0"}


class Helm:
    """Each step returns Helm's complaint, or nothing if it succeeded."""

    def __init__(self, major, home, chart=CHART, kubeconfig=None, timeout="90s"):
        self.major, self.chart = major, chart
        self._program = lab.programs.prefix(_PACKAGES[major]) / "bin/helm"
        self.environment = {"HOME": str(home), "KUBECONFIG": str(kubeconfig or home / "no-cluster")}
        self._wait = ("--wait", f"--timeout={timeout}")
        self._atomic = "--atomic" if major == 3 else "--rollback-on-failure"

    @classmethod
    def on(cls, plane, major, home, **options):
        return cls(major, home, kubeconfig=plane.kubeconfig_for(USER), **options)

    def words(self, *args):
        return [str(word) for word in (self._program, *args, "-n", NAMESPACE)]

    def render(self, *args):
        done = self._run("template", "web", self.chart, "--include-crds", *args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def step(self, *args):
        """Helm only logs some refusals, such as that of deleting an old revision."""
        done = self._run(*args)
        return (done.stderr or "failed") if done.returncode or "forbidden" in done.stderr else ""

    def install(self, *args):
        return self.step("install", "web", self.chart, self._atomic, *self._wait, *args)

    def upgrade(self, edition, *args):
        return self.step(
            "upgrade",
            "web",
            self.chart,
            f"--set=edition={edition}",
            "--history-max=2",
            self._atomic,
            *self._wait,
            *args,
        )

    def live(self, upgrades=5):
        """The last upgrade drops an object, and the rollback brings it back."""
        complaint = self.install()
        for edition in range(1, upgrades + 1):
            complaint = complaint or self.upgrade(edition, f"--set=banner={str(edition < upgrades).lower()}")
        return (
            complaint
            or self.step("rollback", "web", "--history-max=2", *self._wait)
            or self.step("history", "web")
            or self.step("uninstall", "web", *self._wait)
        )

    def _run(self, *args):
        return subprocess.run(self.words(*args), env=self.environment, capture_output=True, text=True, timeout=300)
