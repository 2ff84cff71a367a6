"""A schema by name, as its curator reads and corrects it."""

import json
import tomllib
from collections.abc import Iterable
from typing import Any, Self

from pydantic import StrictBool

from kgreason.errors import InputError, unknown_name
from kgreason.utils import Options

_LEGEND = """\
# Change what is wrong. Only your changes are kept; the rest is learned again as the graph grows.
#   one_tail: a head has at most one tail.    one_head: a tail has at most one head.
#   complete: the graph has every true fact of the relation.
#   heads, tails: the types that it takes. An entity needs one of them; [] takes any entity.
"""


class RelationSchema(Options):
    """What holds for one relation. In corrections, None leaves a field as it was learned."""

    one_tail: StrictBool | None = None
    one_head: StrictBool | None = None
    complete: StrictBool | None = None
    heads: list[str] | None = None
    tails: list[str] | None = None

    @property
    def stated(self) -> dict[str, bool | list[str]]:
        return self.model_dump(exclude_none=True)


class Schema(Options):
    """A whole schema, or the corrections to one. Both go by name.

    Attributes:
        types: those of each entity that has any.
    """

    relations: dict[str, RelationSchema] = {}  # noqa: RUF012
    types: dict[str, list[str]] = {}  # noqa: RUF012

    def updated(self, corrections: "Schema") -> Self:
        relations = dict(self.relations)
        for name, own in corrections.relations.items():
            relations[name] = relations.get(name, own).model_copy(update=own.stated)
        return self.model_construct(relations=relations, types=self.types | corrections.types)

    def changes(self, text: str, entities: Iterable[str]) -> Self:
        """Where the TOML `text` differs from this schema of a graph with these `entities`."""
        try:
            edited = self.checked(tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"the schema is not valid TOML: {error}") from None
        known = {kind for kinds in (self.types | edited.types).values() for kind in kinds}
        if strangers := edited.types.keys() - (entities := set(entities)):
            raise unknown_name("entity", min(strangers), entities)
        relations = {}
        for name, own in edited.relations.items():
            if name not in self.relations:
                raise unknown_name("relation", name, self.relations)
            old = self.relations[name].stated
            if new := {key: value for key, value in own.stated.items() if value != old[key]}:
                relations[name] = changed = RelationSchema.checked(new)
                if strangers := {*(changed.heads or ()), *(changed.tails or ())} - known:
                    raise unknown_name("type", min(strangers), known)
        types = {e: kinds for e, kinds in edited.types.items() if kinds != self.types.get(e, [])}
        return type(self)(relations=relations, types=types)

    def to_toml(self) -> str:
        def value(item: object) -> str:  # JSON's is TOML's, but for the delete character.
            return json.dumps(item, ensure_ascii=False).replace("\x7f", "\\u007f")

        lines = [_LEGEND]
        for name, own in self.relations.items():
            lines += [f"[relations.{value(name)}]"]
            lines += [*(f"{key} = {value(item)}" for key, item in own.stated.items()), ""]
        types = (f"{value(entity)} = {value(kinds)}" for entity, kinds in self.types.items())
        return "\n".join([*lines, "[types]", *types, ""])

    def with_types_named(self, names: dict[str, str]) -> Self:
        """A copy in which each type that is a key of `names` has its new name."""

        def renamed(value: Any) -> Any:
            return [names.get(kind, kind) for kind in value] if isinstance(value, list) else value

        relations = {
            name: RelationSchema(**{key: renamed(value) for key, value in own.stated.items()})
            for name, own in self.relations.items()
        }
        types = {entity: renamed(kinds) for entity, kinds in self.types.items()}
        return type(self)(relations=relations, types=types)
