"""Rule-based students: one `Student` class, and a `RuleConv` layer for each model."""

from kgreason.models.students.options import StudentOptions
from kgreason.models.students.student import Student

__all__ = ["Student", "StudentOptions"]
