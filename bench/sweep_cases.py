"""Reads sweep_cases.txt, whose head explains the notation, and turns a case into requests."""

import fnmatch
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from client import encode
from servers import BenchError
from sweep_values import CONSTANTS, LARGE, OF_ONE_SIZE, OF_RECORDS, SIZES, VALUES, Size, document, member, text

FILE = Path(__file__).with_name("sweep_cases.txt")
TAGS = {"small", "medium", "large", "once", "idle", "redis", "valkey", "tls", "single", "connect"}
KEY = re.compile(r"([$@!])([a-z][a-z_0-9]*)(.*)")
SIZED = re.compile(r"<(i|m|n|half|repeats|value|document)>")
VARYING = re.compile(r"<[imk]>")
# Shares no factor with any size, so that its multiples visit every element once.
STRIDE = 7919

Command = tuple[str, ...]


@dataclass(frozen=True)
class Case:
    family: str
    line: str
    tags: frozenset[str]
    preparation: Sequence[Command]
    commands: Sequence[Command]
    size: Size
    is_sized: bool

    @property
    def title(self) -> str:
        return f"`{self.line}`".replace("|", "\\|") + (f", {self.size.name}" if self.is_sized else "")

    @cached_property
    def keys(self) -> set[tuple[str, str]]:
        """The sign and the name of each key."""
        words = (word for command in (*self.preparation, *self.commands) for word in command)
        return {(key[1], key[2]) for word in words if (key := KEY.match(word))}

    @cached_property
    def values(self) -> set[str]:
        return {name for _, name in self.keys} & set(VALUES)

    @cached_property
    def elements(self) -> int:
        return self.size.records if self.values & OF_RECORDS else self.size.elements

    @cached_property
    def elements_per_call(self) -> int:
        return self.size.repeats if any("(" in command for command in self.commands) else 1

    def is_per_call(self, sign: str, name: str) -> bool:
        """Whether each call has a key of its own."""
        return name not in VALUES or sign == "!" or (sign == "@" and self.size != LARGE)

    def key(self, sign: str, name: str, call: int) -> str:
        if self.is_per_call(sign, name):
            return f"{name}:call:{call}"
        return f"{name}:{self.size.name if sign == '$' else 'copy'}"

    def requests(self, commands: Sequence[Command], calls: range) -> list[bytes]:
        """For each call, the bytes of the commands."""
        filled = [[self._with_constants(word) for word in command] for command in commands]

        def request(call: int) -> bytes:
            return b"".join(encode([*self._words(command, call)]) for command in filled)

        if any(self._varies(word) for command in commands for word in command):
            return list(map(request, calls))
        return [request(0)] * len(calls)

    def _varies(self, word: str) -> bool:
        key = KEY.match(word)
        return bool(VARYING.search(word) or (key and self.is_per_call(key[1], key[2])))

    def _with_constants(self, word: str) -> str:
        if word in ("<value>", "<100KB>"):
            return text(self.size.string_bytes if word == "<value>" else 100_000)
        if word == "<document>":
            return document(self.size)
        word = CONSTANTS.get(word, word)
        for name, number in (("<n>", self.elements), ("<half>", self.elements // 2), ("<repeats>", self.size.repeats)):
            word = word.replace(name, str(number))
        return word

    def _words(self, command: Sequence[str], call: int) -> Iterator[str]:
        first = call * self.elements_per_call
        start, end = (command.index("("), command.index(")")) if "(" in command else (len(command), len(command))
        for word in command[:start]:
            yield self._word(word, call, first)
        for serial in range(first, first + self.elements_per_call):
            for word in command[start + 1 : end]:
                yield self._word(word, call, serial)
        for word in command[end + 1 :]:
            yield self._word(word, call, first)

    def _word(self, word: str, call: int, serial: int) -> str:
        if key := KEY.match(word):
            word = self.key(key[1], key[2], call) + key[3]
        if "<" not in word:
            return word
        index = (serial * STRIDE + self.elements // 2) % self.elements
        return word.replace("<i>", str(index)).replace("<m>", member(index)).replace("<k>", str(serial))


@dataclass
class Family:
    name: str
    # "modules", "cluster", "tls" or nothing: how its servers are started.
    setting: str
    cases: list[Case] = field(default_factory=list)


@dataclass
class Plan:
    families: list[Family] = field(default_factory=list)
    # Patterns for the commands that have a reason to have no case.
    left_out: list[str] = field(default_factory=list)

    def check_against(self, table: Collection[str]) -> None:
        """Every command of the table has a case or a reason, and no reason is left over."""
        cases = (case for family in self.families for case in family.cases)
        covered = {name_of(command, table) for case in cases for command in case.commands}
        rest = set(table) - covered
        if unused := [pattern for pattern in self.left_out if not fnmatch.filter(rest, pattern)]:
            raise BenchError(f"{FILE.name} leaves out what has a case or does not exist: {' '.join(unused)}")
        if missing := rest.difference(*(fnmatch.filter(rest, pattern) for pattern in self.left_out)):
            raise BenchError(f"{FILE.name} has neither a case nor a reason for: {' '.join(sorted(missing))}")


def name_of(command: Command, table: Collection[str]) -> str:
    """As the command table has it: `get`, or `config|get`."""
    subcommand = "|".join(command[:2]).lower()
    return subcommand if subcommand in table else command[0].lower()


def split(words: list[str]) -> list[Command]:
    if ";" not in words:
        return [tuple(words)] if words else []
    end = words.index(";")
    return [tuple(words[:end]), *split(words[end + 1 :])]


def cases_of(family: str, line: str) -> list[Case]:
    words = shlex.split(line)
    tags = set()
    while words[0] in TAGS:
        tags.add(words.pop(0))
    arrow = words.index("=>") if "=>" in words else -1
    preparation, commands = split(words[: max(arrow, 0)]), split(words[arrow + 1 :])
    values = {key[2] for word in words if (key := KEY.match(word))} & set(VALUES)
    is_sized = bool(values - OF_ONE_SIZE or SIZED.search(line) or "(" in words)
    sizes = [size for size in SIZES if size.name in tags] or (SIZES if is_sized else SIZES[:1])
    shown = re.sub(r"^((small|medium|large|once|idle|redis|valkey) )+", "", line)
    return [Case(family, shown, frozenset(tags), preparation, commands, size, is_sized) for size in sizes]


def read_plan(table: Collection[str]) -> Plan:
    plan = Plan()
    for line in FILE.read_text().splitlines():
        if heading := re.fullmatch(r"\[(\S+)\] ?(modules|cluster|tls|)", line):
            plan.families.append(Family(heading[1], heading[2]))
        elif left_out := re.fullmatch(r"none for (.+?): .+", line):
            plan.left_out += left_out[1].lower().split()
        elif line and not line.startswith("#"):
            plan.families[-1].cases += cases_of(plan.families[-1].name, line)
    helps = [
        name
        for name in table
        if name.endswith("|help") and not any(fnmatch.fnmatch(name, pattern) for pattern in plan.left_out)
    ]
    for name in helps:
        wanted = "cluster" if name.startswith("cluster") else "server"
        family = next(family for family in plan.families if family.name == wanted)
        family.cases += cases_of(wanted, name.upper().replace("|", " "))
    return plan
