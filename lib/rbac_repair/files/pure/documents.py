"""Kubernetes objects out of YAML or JSON text, each with the place where it stands."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from rbac_repair.files.pure.helm_output import Templates, without_banners
from rbac_repair.files.pure.json_values import JsonText, NotJsonError
from rbac_repair.files.pure.yaml_values import Lines, YamlError, hint_for, read_yaml
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import Obj

HELM_ACTION = re.compile(
    r"\{\{(?:-\s|\s*(?:\.[A-Z]|\$|/\*|(?:include|template|if|else|range|with|end|toYaml|tpl|define|printf)\b))"
)
HELM_VALUE = re.compile(r"\{\{[^{}\n]{0,200}(?:\.(?:Values|Release|Chart|Capabilities)\b|\binclude \")")
"""What only Helm writes. Alert rules and the like hold Go templates of their own."""
UNRENDERED = "this is a Helm template that has not been rendered. Pipe in the output of `helm template`."

LinesOf = Callable[[object], Mapping[str, int]]


@dataclass(frozen=True)
class Document:
    """One object. The items of a List are documents of their own, with the List's number."""

    value: Obj
    source: str
    number: int
    line: int = 0
    """Zero for an object that was never text."""
    lines_of: LinesOf = field(default=lambda _: {}, repr=False, compare=False)
    lists: tuple[str, ...] = ()
    """The kinds of the Lists around it, the outermost first."""
    template: str = ""
    """The file of a chart that Helm says it comes from."""

    def place(self, mapping: object = None, key: str = "") -> str:
        """The file, document and line: of one key in a mapping inside this object, or of the object itself."""
        known = self.lines_of(mapping) or self.lines_of(self.value)
        return _place(self.source, self.number, known.get(key) or min(known.values(), default=self.line))

    def error(self, problem: str, mapping: object = None, key: str = "") -> InputError:
        return InputError(f"{self.place(mapping, key)}: {problem}")


def parse_documents(text: str, source: str, *, last_key_wins: bool = False) -> list[Document]:
    """Every object in the text. Empty documents are passed over, and Lists are flattened."""
    try:
        as_json = JsonText(text, last_key_wins=last_key_wins)
        return _documents(as_json.values(), as_json.lines_of, text, source)
    except NotJsonError:
        lines: Lines = {}
        values = read_yaml(without_banners(text), lines, last_key_wins=last_key_wins)
        return _documents(values, lambda mapping: lines.get(id(mapping), {}), text, source)


def documents_in(value: Any, at: Document) -> Iterator[Document]:
    """The objects in one value, which stands where `at` does."""
    if isinstance(value, list):
        for item in value:
            yield from documents_in(item, at)
    elif isinstance(value, dict):
        if _is_list(value):
            yield from _items(value, replace(at, lists=(*at.lists, value["kind"])))
        elif value:
            yield replace(at, value=value)
    elif value is not None:
        if HELM_ACTION.search(str(value)):
            raise at.error(UNRENDERED)
        raise at.error(f"expected a Kubernetes object, but found plain text.{hint_for(str(value))}")


def _documents(values: Iterable[tuple[Any, int]], lines_of: LinesOf, text: str, source: str) -> list[Document]:
    documents: list[Document] = []
    number, templates = 0, Templates(text)
    try:
        for number, (value, line) in enumerate(values, start=1):
            documents += documents_in(value, Document({}, source, number, line, lines_of, template=templates.at(line)))
    except YamlError as fault:
        problem = UNRENDERED if fault.syntax and _is_helm(text, fault.line) else fault.problem
        raise InputError(f"{_place(source, number + 1, fault.line)}: {problem}") from None
    return documents


def _is_helm(text: str, line: int) -> bool:
    near = "\n".join(text.split("\n", line)[max(0, line - 3) : line])
    return bool(HELM_ACTION.search(near) or HELM_VALUE.search(text))


def _place(source: str, number: int, line: int) -> str:
    return f"{source}, document {number}, line {line}" if line else f"{source}, document {number}"


def _is_list(value: Obj) -> bool:
    kind = value.get("kind")
    return kind == "List" or (isinstance(kind, str) and kind.endswith("List") and isinstance(value.get("items"), list))


def _items(listing: Obj, at: Document) -> Iterator[Document]:
    items = listing.get("items") or []
    if not isinstance(items, list):
        raise at.error("the items of a List must be a list.", listing, "items")
    for item in items:
        if isinstance(item, dict) and listing["kind"] != "List":
            # The server leaves these out of the items of a typed list.
            item.setdefault("kind", listing["kind"].removesuffix("List"))
            item.setdefault("apiVersion", listing.get("apiVersion"))
        yield from documents_in(item, at)
