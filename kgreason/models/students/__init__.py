"""Rule-based students: one `Student` class, and a `RuleConv` layer for each model."""

from kgreason.models.students.student import Student, StudentOptions
from kgreason.nn import ContextualConv, DCRConv, GatedConv, RelationalConv, RuleConv

STUDENT_LAYERS: dict[str, type[RuleConv]] = {
    "g-rcbm": GatedConv,
    "c-rcbm": ContextualConv,
    "i-dcr": DCRConv,
    "r-cbm": RelationalConv,
}

__all__ = ["STUDENT_LAYERS", "Student", "StudentOptions"]
