"""Container images made from static programs and the distribution's packages, so that no image registry is needed."""

import hashlib
import io
import json
import platform
import subprocess
import tarfile

from lab import debian, programs

BUSYBOX = "busybox:lab"
PAUSE = "lab.invalid/pause:1"
COREDNS = "coredns/coredns:1.8.4"
# A stand-in: busybox, asleep under Calico's name.
CALICO_CONTROLLER = "calico/kube-controllers:v3.10.1"


def archives():
    """Files for `ctr images import`."""
    return sorted(programs.cached("images-1", _build).glob("*.tar"))


def python_base():
    """An archive of an image to build on."""

    def fill(folder):
        layer = io.BytesIO()
        with tarfile.open(fileobj=layer, mode="w") as archive:
            archive.add(debian.python_system(), ".")
        (folder / "base.tar").write_bytes(_image(["python:lab"], layer.getvalue(), {"Env": ["PATH=/usr/bin:/bin"]}))

    return programs.cached("python-base-1", fill) / "base.tar"


def _build(folder):
    busybox = debian.node_programs() / "busybox"
    applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True).stdout.split()
    links = {f"bin/{applet}": "busybox" for applet in applets if applet != "busybox"}
    layer = _tar({"bin/busybox": busybox.read_bytes()}, links)
    sleep = ["/bin/sh", "-c", "trap exit TERM; sleep 2147483647 & wait"]
    (folder / "busybox.tar").write_bytes(_image([BUSYBOX, PAUSE, CALICO_CONTROLLER], layer, {"Cmd": sleep}))
    layer = _tar({"coredns": (programs.prefix("coredns==1.8.4") / "bin/coredns").read_bytes()})
    (folder / "coredns.tar").write_bytes(_image([COREDNS], layer, {"Entrypoint": ["/coredns"]}))


def _image(names, layer, start):
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine()),
        "os": "linux",
        "config": {"Env": ["PATH=/bin"], **start},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": names, "Layers": ["layer.tar"]}]
    files = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    return _tar(files | {"layer.tar": layer})


def _tar(files, links=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o755
            archive.addfile(entry, io.BytesIO(data))
        for name, target in (links or {}).items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return buffer.getvalue()
