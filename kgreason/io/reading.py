"""What every reader of facts returns."""

from dataclasses import dataclass, field

from kgreason.data.encoding import CodedTriples


@dataclass(frozen=True)
class Reading:
    """The facts of one source, in order and with their repeats.

    Attributes:
        form: how the source was understood, in words.
        labels, types: those that the source itself gives, by name.
        default_labels: for names that no source gives a label.
        flags: the fields of `ReadOptions` that have a meaning for this form.
    """

    facts: CodedTriples
    form: str
    labels: dict[str, str] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)
    default_labels: dict[str, str] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
