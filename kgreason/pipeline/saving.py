"""What a reasoner must remember in order to be saved without loss."""

import os
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from kgreason.errors import InputError
from kgreason.io.atomic import FORCE_HINT
from kgreason.io.text import StrPath
from kgreason.pipeline import folder, serial
from kgreason.pipeline.manifest import Manifest, has_manifest, read_manifest
from kgreason.pipeline.stored import StoredFacts


class AbsentTeacher(NamedTuple):
    """The `name` of a teacher that could not be loaded, and the model's `parts`, which hold it."""

    name: str
    parts: dict[str, bytes]


@dataclass(frozen=True)
class Folders:
    """The folder that a reasoner was loaded from, and each folder as it last saw it."""

    home: str | None = None
    seen: dict[str, Manifest] = field(default_factory=dict)

    @classmethod
    def loaded(cls, path: StrPath, manifest: Manifest) -> Self:
        return cls(home := os.path.realpath(path), {home: manifest})

    def save(
        self, path: StrPath, parts: dict[str, bytes], facts: StoredFacts, force: bool
    ) -> tuple[Self, StoredFacts]:
        """Writes `parts` and `facts`, unless that would lose what someone else has saved there.

        Returns:
            The folders, and the facts as they were written.
        """
        place = os.path.realpath(path)
        with folder.locked(path):
            is_known = not force and place in self.seen and has_manifest(path)
            if is_known and read_manifest(path) == self.seen[place]:
                # The graph as it was trained on never changes, so it is written only once.
                kept = folder.intact(path, self.seen[place], serial.GRAPH_PARTS)
            else:
                facts, kept = facts.replacing(path, force=force), {}
                if is_known and place == self.home:
                    raise InputError(
                        f"{path} has changed since this reasoner was loaded; load it again "
                        f"and repeat the change, {FORCE_HINT}"
                    )
            manifest = folder.write(path, parts | facts.dump(graph=not kept), kept)
        return replace(self, seen=self.seen | {place: manifest}), facts
