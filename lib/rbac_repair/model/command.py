"""Suggested commands as data, so that each front can spell them its own way."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

_SHORT = {"output": "-o", "namespace": "-n", "filename": "-f"}


@dataclass(frozen=True)
class Command:
    """A command and its options, by their names on the command line. As text it is the command line.

    Without a `name` it stands for options to add to the command that was just run. An option's value is True for a
    flag, and also for one whose value the person has to supply.
    """

    name: str = ""
    argument: str = ""
    options: Mapping[str, str | bool] = field(default_factory=dict)
    kubectl: tuple[str, ...] = ()
    """In place of a name: the arguments of kubectl, which come after its options."""

    def __str__(self) -> str:
        words = ["kubectl"] if self.kubectl else ["rbac-repair", self.name] if self.name else []
        words += [self.argument] if self.argument else []
        for option, value in self.options.items():
            if option in _SHORT:
                words += [_SHORT[option], *([value] if isinstance(value, str) else [])]
            else:
                words.append(f"--{option}={value}" if isinstance(value, str) else f"--{option}")
        return shlex.join([*words, *self.kubectl])


Speller = Callable[[Command], "str | None"]
"""A command as one front takes it, or None if that front has no such command."""


class _Sentence(NamedTuple):
    template: str
    command: Command | None = None

    def spelled(self, spell: Speller) -> str:
        if self.command is None:
            return self.template
        words = spell(self.command)
        before, _, after = self.template.rpartition("{}")
        return "" if words is None else f"{before}{words}{after}"


class Advice(str):
    """Text for the command line that remembers its commands. Formatting it into other text loses them: use `joined`."""

    sentences: tuple[_Sentence, ...] = ()


def suggest(template: str, name: str = "", argument: str = "", **options: str | bool) -> str:
    """One sentence, with the command in place of its last `{}`. Options that are False or empty are left out."""
    given = {option.rstrip("_").replace("_", "-"): value for option, value in options.items() if value}
    return _advice([_Sentence(template, Command(name, argument, given))])


def run(name: str, argument: str = "", **options: str | bool) -> str:
    return suggest("Run: {}", name, argument, **options)


def kubectl(template: str, *arguments: str) -> str:
    """Like `suggest`, for kubectl on the same cluster."""
    return _advice([_Sentence(template, Command(kubectl=arguments))])


def joined(*texts: str) -> str:
    """The texts that are not empty, one after the other."""
    return _advice([sentence for text in texts if text for sentence in _sentences(text)])


def before_any_command(text: str, sentence: str) -> str:
    """The text with one more sentence. A command that ends it stays last, so that it can be copied."""
    *start, last = _sentences(text)
    ends_with_command = last.command is not None and last.template.endswith("{}")
    return _advice([*start, *_sentences(sentence), last]) if ends_with_command else joined(text, sentence)


def spelled(text: str, spell: Speller) -> str:
    """The text with each command as `spell` writes it. A sentence whose command it cannot write is left out."""
    return " ".join(filter(None, (sentence.spelled(spell) for sentence in _sentences(text))))


def _sentences(text: str) -> tuple[_Sentence, ...]:
    return text.sentences if isinstance(text, Advice) else (_Sentence(text),)


def _advice(sentences: list[_Sentence]) -> str:
    advice = Advice(" ".join(sentence.spelled(str) for sentence in sentences))
    advice.sentences = tuple(sentences)
    return advice


ALLOW_RISKY = suggest("If you are sure, add {}.", allow_risky=True)
