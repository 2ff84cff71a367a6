"""What answers and findings share: their fact, and their form as rows of a table."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from kgreason.data import NamedTriple
from kgreason.deferred import pd
from kgreason.display import Displayed
from kgreason.io.columns import ROLES
from kgreason.logic import Proof
from kgreason.pipeline.reasons import Reason

_Result = TypeVar("_Result")


class Result(Displayed):
    """Something that a reasoner says about one fact."""

    COLUMNS: ClassVar[tuple[str, ...]] = ("probability", "proof")

    fact: NamedTriple
    probability: float | None
    proofs: list[Proof]
    labels: Mapping[str, str]
    reasons: Sequence[Reason]

    @property
    def shown(self) -> NamedTriple:
        """The fact, with labels in place of names."""
        head, relation, tail = (self.labels.get(name, name) for name in self.fact)
        return head, relation, tail

    def cells(self) -> dict[str, Any]:
        """At least its `COLUMNS`, each a text, a number, a truth value or None."""
        leaves = ([step for step in proof.walk() if not step.children] for proof in self.proofs)
        proofs = (
            "AGAINST " * (proof.score < 0)
            + " and ".join("ASSUMED " * (x.kind == "assumed") + self._plain(x.atom) for x in own)
            for proof, own in zip(self.proofs, leaves, strict=True)
        )
        notes = ("; ".join(reason.notes(self.labels)) for reason in self.reasons)
        return vars(self) | {"proof": " | ".join(proofs), "reason": " | ".join(notes)}

    def _plain(self, fact: Sequence[Any]) -> str:
        return "{1}({0}, {2})".format(*(self.labels.get(name, name) for name in fact))


class Results(list[_Result], Displayed):
    """A list of answers or findings, which a notebook displays as drawings."""

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return Results(found) if isinstance(key, slice) else found

    def to_frame(self) -> "pd.DataFrame":
        """A row for each, with plain columns. `add`, `check` and `review` take it back."""
        header, rows = as_table(self)  # type: ignore[arg-type]
        numbers = [name for name in header if name.endswith(("probability", "score"))]
        return pd.DataFrame(rows, columns=header).astype(dict.fromkeys(numbers, float))


def as_table(
    found: Sequence[Result], kind: type[Result] = Result
) -> tuple[list[str], list[list[Any]]]:
    """A header, and a row for each of `found`, whose class is `kind` if there is none."""
    is_labelled = any(one.shown != one.fact for one in found)
    columns = [*(found[0] if found else kind).COLUMNS]
    columns += ["reason"] * any(one.reasons for one in found)
    rows = [[*one.fact, *one.shown * is_labelled, *map(one.cells().get, columns)] for one in found]
    return [*ROLES, *[f"{role} label" for role in ROLES] * is_labelled, *columns], rows
