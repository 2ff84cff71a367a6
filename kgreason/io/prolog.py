"""The part of Prolog that facts and Horn rules over binary atoms need."""

import re
import sys
from collections.abc import Callable, Iterator

from kgreason.data import NamedTriple
from kgreason.errors import InputError
from kgreason.io.text import clean_name, error_at, excerpt
from kgreason.logic import Atom, Term

# Wider than Prolog's own names, because data sets write `_hypernym` and `/a/b` with no quotes.
_BARE = r"""[^\s(),;%\\'"][^\s(),;%\\]*+"""
_ESCAPE = r"\\x[0-9a-fA-F]+\\|\\u[0-9a-fA-F]{4}|\\."
_QUOTED = rf"""'(?:[^'\\\n]|''|{_ESCAPE})*+'|"(?:[^"\\\n]|""|{_ESCAPE})*+\""""
_DECLARATION = r":-\s*(?:dynamic|discontiguous|multifile|table)\b[^.]*\."
_FILLER = rf"(?:\s+|%.*|/\*(?s:.*?)\*/|{_DECLARATION})*+"

_NAME = re.compile(rf"{_QUOTED}|{_BARE}")
_SKIP = re.compile(_FILLER)
_CALL = rf"(?:{_NAME.pattern}) *\("
_ARGUMENTS = rf"(?:{_QUOTED}|\\.|[^()])*+"
_CLAUSE_START = re.compile(
    rf"{_FILLER}(?::-|{_CALL}{_ARGUMENTS}\)[ \t]*(?:$|:-|\.[ \t]*(?:$|%|/\*|{_CALL})))",
    re.MULTILINE,
)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}


class Scanner:
    """Reads `text` piece by piece, past white space, comments and declarations."""

    def __init__(self, text: str, source: str) -> None:
        self._text = text
        self._source = source
        self._position = self._last_end = 0
        self._advance(0)

    @property
    def at_end(self) -> bool:
        return self._position == len(self._text)

    def error(self, cause: str) -> InputError:
        """An error on the line of the piece that was read last."""
        return error_at(self._source, self._text.count("\n", 0, self._last_end) + 1, cause)

    def accept(self, symbol: str) -> bool:
        """Moves past `symbol`, if it comes next."""
        found = self._text.startswith(symbol, self._position)
        if found:
            self._advance(self._position + len(symbol))
        return found

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Moves past `pattern`, if it comes next."""
        if found := pattern.match(self._text, self._position):
            self._advance(found.end())
        return found

    def expect(self, symbol: str, purpose: str) -> None:
        if not self.accept(symbol):
            raise self._expected(f"{symbol!r} {purpose}")

    def atom(self, bare_term: Callable[[str], Term] = str) -> Atom:
        """Reads `relation(head,tail)`; `bare_term` interprets an argument that has no quotes."""
        relation = str(self._term(str))
        self.expect("(", f"after the relation {excerpt(relation)}")
        head = self._term(bare_term)
        self.expect(",", "between the two arguments")
        tail = self._term(bare_term)
        self.expect(")", "after the second argument")
        return Atom(head, relation, tail)

    def _advance(self, end: int) -> None:
        self._last_end = end
        filler = _SKIP.match(self._text, end)
        self._position = filler.end() if filler else end
        if self._text.startswith("/*", self._position):
            self._last_end = self._position
            raise self.error("a comment is not closed")

    def _expected(self, what: str) -> InputError:
        rest = self._text[self._position :].partition("\n")[0]
        return self.error(f"expected {what}, found {excerpt(rest) if rest else 'the end'}")

    def _term(self, bare_term: Callable[[str], Term]) -> Term:
        if not (found := self.match(_NAME)):
            if not self.at_end:
                self._last_end = self._position
            raise self._expected("a name, bare or between two quotes")
        text, mark = found[0], found[0][0]
        if mark not in "'\"":
            if not (name := clean_name(text)):
                raise self.error("a name is empty")
            return bare_term(name)
        return re.sub(f"{mark}{mark}|{_ESCAPE}", self._unescape, text[1:-1])

    def _unescape(self, escape: re.Match[str]) -> str:
        code = escape[0][1:]
        if code in _ESCAPED:
            return _ESCAPED[code]
        point = int(code[1:].rstrip("\\"), 16) if len(code) > 1 else -1
        if 0 <= point <= sys.maxunicode and not 0xD800 <= point < 0xE000:
            return chr(point)
        raise self.error(f"unknown escape {excerpt(escape[0])}; write a backslash twice")


def looks_like_prolog(text: str) -> bool:
    return _CLAUSE_START.match(text) is not None


def parse_facts(text: str, source: str) -> Iterator[NamedTriple]:
    """The facts `relation(head,tail).` of `text`. A fact has no variables: `Ann` is a name."""
    scanner = Scanner(text, source)
    while not scanner.at_end:
        head, relation, tail = (clean_name(str(name)) for name in scanner.atom())
        if not (head and relation and tail):
            raise scanner.error("a name is empty")
        if scanner.accept(":-"):
            raise scanner.error("this is a rule, and a file of triples holds only facts")
        scanner.expect(".", "at the end of the fact")
        yield head, relation, tail
