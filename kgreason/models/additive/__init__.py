"""The additive student, whose score is a sum of points that belong to rules."""

from kgreason.models.additive.options import AdditiveOptions
from kgreason.models.additive.student import AdditiveStudent

__all__ = ["AdditiveOptions", "AdditiveStudent"]
