"""The files under a folder that are not read as manifests, and that may make roles or bindings all the same."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from rbac_repair.files.disk import STDIN, PathLike, display_name, expanded, manifest_files, read_bytes
from rbac_repair.model.errors import InputError

_HISTORY = (".git", ".hg", ".svn")
_PROSE = (".md", ".rst", ".adoc")
_PROGRAMS = (".jsonnet", ".libsonnet", ".cue")
_MAKES_RBAC = re.compile(
    rb"""\bkind["']?\s*[:=]\s*["']?(?:(?:Cluster)?Role(?:Binding)?|Kustomization)(?:List)?\b"""
    rb"""|\broleRef["']?\s*:|resource\s+"kubernetes_(?:cluster_)?role|\bcreate\s+(?:cluster)?role(?:binding)?\s+\S+\s+--"""
)


def passed_over(paths: Iterable[PathLike]) -> Iterator[tuple[str, str]]:
    """The name of each such file or folder, and why it was not read."""
    paths = list(paths)
    folders = [expanded(each) for each in paths if each != STDIN and os.path.isdir(expanded(each))]  # noqa: PTH112
    read = {os.path.realpath(expanded(each)) for each in manifest_files(paths)} if folders else set()
    seen: set[str] = set()
    for folder in folders:
        for path, why in _unread_under(folder, read, seen):
            yield display_name(path), why


def _unread_under(folder: Path, read: set[str], seen: set[str]) -> Iterator[tuple[Path, str]]:
    """It follows links to folders, which the reader of manifests does not."""
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    try:
        entries = [(each, each.is_dir(), each.is_file()) for each in sorted(folder.iterdir())]
    except OSError as error:
        yield folder, f"this folder cannot be read ({error.strerror})"
        return
    for path, is_folder, is_file in entries:
        if is_folder and path.name not in _HISTORY:
            yield from _unread_under(path, read, seen)
        elif is_file and os.path.realpath(path) not in read and (why := _why_it_matters(path)):
            yield path, why


def _why_it_matters(file: Path) -> str:
    if file.suffix.lower() in _PROSE:
        return ""
    if file.name == "Kustomization":
        return "this is a kustomization"
    if file.suffix.lower() in (*_PROGRAMS, ".tgz"):
        return "this is a program or a packed chart, which may make roles or bindings"
    try:
        # Without its zero bytes, UTF-16 can be searched like UTF-8.
        content = read_bytes(file).replace(b"\0", b"")
    except InputError:
        return "this file cannot be read"
    if _MAKES_RBAC.search(content):
        return "this file seems to hold roles or bindings, but it is hidden, behind a link, or not .yaml, .yml or .json"
    return ""
