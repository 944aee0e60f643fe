"""Run a template in Jinja's sandbox."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from jinja2 import DictLoader, StrictUndefined, Template, TemplateSyntaxError, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from rbac_repair.components.pure.recognised import Recognised
from rbac_repair.files.pure.documents import parse_documents
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import Obj
from rbac_repair.model.version import Version


class VersionNeededError(Exception):
    """The template asked for a version, and none is known."""


def render_template(templates: Mapping[str, str], recognised: Recognised, version: Version | None) -> list[Obj]:
    """The objects that the template writes, as it writes them."""

    def since(release: str) -> bool:
        start = Version.start_of(release)
        if version is None:
            raise VersionNeededError
        return version >= start

    name, subject = recognised.template or recognised.component, recognised.subject
    with _template_errors(name):
        text = _compiled(templates, name).render(
            dict(recognised.facts),
            subject=subject.entry(),
            account=subject.name,
            namespace=subject.namespace,
            since=since,
            before=lambda release: not since(release),
        )
    return [document.value for document in parse_documents(text, f"Template {name}, as rendered")]


def check_syntax(templates: Mapping[str, str], name: str) -> None:
    """Report a broken template today, not on the day that its component first appears."""
    with _template_errors(name):
        _compiled(templates, name)


@contextmanager
def _template_errors(name: str) -> Iterator[None]:
    try:
        yield
    except VersionNeededError:
        raise
    except TemplateSyntaxError as error:
        raise InputError(f"Template {name}, line {error.lineno}: {error.message}") from None
    except Exception as error:  # A template is a program, and can fail in any way.
        raise InputError(f"Template {name}: {error}") from None


def _compiled(templates: Mapping[str, str], name: str) -> Template:
    return _environment(tuple(templates.items())).get_template(name)


@lru_cache(maxsize=4)
def _environment(templates: tuple[tuple[str, str], ...]) -> ImmutableSandboxedEnvironment:
    """Compiles each template on its first use, and keeps it."""
    environment = ImmutableSandboxedEnvironment(
        loader=DictLoader(dict(templates)), undefined=StrictUndefined, finalize=_as_json
    )
    # Values are quoted on the way out, so the usual filter must not do it too.
    environment.filters["tojson"] = lambda value: value
    return environment


def _as_json(value: Any) -> str:
    return json.dumps(value, default=_refuse)


def _refuse(value: Any) -> None:
    if isinstance(value, Undefined):
        str(value)  # Raises the error that names the variable.
    raise TypeError(f"a {type(value).__name__} cannot be written as a value")
