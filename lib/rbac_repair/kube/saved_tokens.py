"""Saving an auth provider's tokens in the kubeconfig that defines its user, with the rest of the file as it was."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import yaml

from rbac_repair.files.disk import encoding_of
from rbac_repair.files.pure.kubeconfig import Source, provider_config
from rbac_repair.files.signals import uninterrupted
from rbac_repair.model.errors import InputError

LOCK_SECONDS = 5.0
_ROOM = 16 << 10
"""Characters by which new tokens may be longer than the old ones."""


class NotSavedError(Exception):
    """Its text is the cause, as a part of a sentence."""


class SavedTokens:
    """One user's entry in an open kubeconfig.

    The file is written in place, as kubectl writes it, so its owner, mode, links and mounts stay as they are.
    """

    def __init__(self, file: IO[bytes], user: str) -> None:
        self._file, self._user = file, user
        content = file.read()
        self._encoding = encoding_of(content)
        try:
            self._text = content.decode(self._encoding)
            self.config = self._config_in(self._text)
        except (InputError, ValueError):
            raise NotSavedError("it is no longer a plain kubeconfig") from None

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Show that `save` will work, and hold the disk space for it during the block."""
        self._with({"id-token": "new", "refresh-token": "new"})
        try:
            self._write(self._text + "\n" * _ROOM)
            yield
        finally:
            self._file.truncate(len(self._text.encode(self._encoding)))

    def save(self, tokens: Mapping[str, str]) -> None:
        text = self._with(tokens)
        # Blank lines cover the old end of the file until it is cut to length.
        self._write(text.ljust(len(self._text), "\n"))
        self._text, self.config = text, {**self.config, **tokens}

    def _write(self, text: str) -> None:
        self._file.seek(0)
        rest = text.encode(self._encoding)
        while rest:
            rest = rest[self._file.write(rest) :]
        os.fsync(self._file.fileno())

    def _config_in(self, text: str) -> dict[str, str]:
        return provider_config(Source("the kubeconfig", text.lstrip("\ufeff").replace("\r\n", "\n")), self._user)

    def _with(self, tokens: Mapping[str, str]) -> str:
        text = self._text
        try:
            for key, token in tokens.items():
                text = _with_token(text, self._user, key, token)
            if self._config_in(text) == {**self.config, **tokens}:
                return text
        except (InputError, LookupError, yaml.YAMLError):
            pass
        raise NotSavedError("its tokens are written in a form that cannot be edited in place, such as a YAML alias")


@contextmanager
def saved_tokens(path: str, user: str) -> Iterator[SavedTokens]:
    """The user's entry as it is now, under kubectl's lock. A signal takes effect after the block."""
    try:
        with uninterrupted(), _locked(Path(f"{path}.lock")), Path(path).open("r+b", buffering=0) as file:
            yield SavedTokens(file, user)
    except OSError as error:
        raise NotSavedError((error.strerror or type(error).__name__).lower()) from None


@contextmanager
def _locked(lock: Path) -> Iterator[None]:
    end = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            lock.touch(0, exist_ok=False)
            break
        except FileExistsError:
            if time.monotonic() > end:
                raise NotSavedError(f"it is locked by {lock}, which can be deleted if no kubectl is running") from None
            time.sleep(0.05)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _with_token(text: str, user: str, key: str, token: str) -> str:
    # JSON may be indented with tabs, which YAML does not allow.
    documents = yaml.compose_all(text.replace("\t", " "), yaml.SafeLoader)
    users = (each for document in documents if "users" in _fields(document) for each in _at(document, "users").value)
    named = [each for each in users if _at(each, "name").value == user]
    config = _at(named[0], "user", "auth-provider", "config")
    fields, quoted = _fields(config), json.dumps(token)
    if key in fields:
        name, value = fields[key]
        start = name.end_mark.index
        end = start + len(text[start : value.end_mark.index].rstrip())
        return f"{text[:start]}: {quoted}{text[end:]}"
    beside = fields["refresh-token"][0].start_mark
    line_end = "\r\n" if "\r\n" in text else "\n"
    is_flow = isinstance(config, yaml.MappingNode) and config.flow_style
    entry = f'"{key}": {quoted}, ' if is_flow else f"{key}: {quoted}{line_end}{' ' * beside.column}"
    return text[: beside.index] + entry + text[beside.index :]


def _fields(node: yaml.Node) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    return {str(key.value): (key, value) for key, value in node.value} if isinstance(node, yaml.MappingNode) else {}


def _at(node: yaml.Node, *keys: str) -> yaml.Node:
    for key in keys:
        node = _fields(node)[key][1]
    return node
