"""Build the Containerfile with the real buildah, sealed off from the network and from this machine's files."""

import contextlib
import hashlib
import importlib.metadata
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lab import debian, images, programs
from lab.sandbox import Sandbox

CHECKOUT = Path(__file__).parents[2]
IMAGE = "lab.invalid/rbac-repair:built"
WHEELS = "/wheels-of-the-lab"


def build(archive):
    """Write the image to a file for `ctr images import`."""
    base, wheels, folder = images.python_base(), _wheels(), Path(tempfile.mkdtemp(prefix="rbac-lab-"))
    policy = folder / "policy.json"
    policy.write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
    arguments = {"BASE": f"docker-archive:{base}", "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": WHEELS}
    with contextlib.closing(Sandbox(folder, programs.CACHE, CHECKOUT)) as sandbox:
        sandbox.run(
            *("env", "TMPDIR=/tmp", debian.buildah(sandbox), "--storage-driver=vfs", "build", "--isolation=chroot"),
            f"--signature-policy={policy}",
            *(f"--build-arg={name}={value}" for name, value in arguments.items()),
            f"--volume={wheels}:{WHEELS}:ro",
            f"--tag=docker-archive:{folder}/image.tar:{IMAGE}",
            CHECKOUT,
            timeout=900,
        )
        shutil.move(folder / "image.tar", archive)
    return archive


def _wheels():
    """What the Containerfile would have pip fetch, for the base's Python."""
    [python] = debian.python_system().glob("usr/bin/python3.*[0-9]")
    pins = CHECKOUT / "requirements/dev.txt"
    wanted = ["hatchling", *(each for each in importlib.metadata.requires("rbac-repair") if "extra ==" not in each)]

    def fill(folder):
        for_the_base = ["--only-binary=:all:", f"--python-version={python.name.removeprefix('python')}"]
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--cache-dir", programs.CACHE / "pip"]
        subprocess.run([*pip, "--dest", folder, "--constraint", pins, *for_the_base, *wanted], check=True, timeout=600)

    digest = hashlib.sha256(f"{pins.read_text()}{wanted}".encode()).hexdigest()[:12]
    return programs.cached(f"wheels-{python.name}-{digest}", fill)
