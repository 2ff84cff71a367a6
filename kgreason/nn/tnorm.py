"""Fuzzy conjunctions."""

from collections.abc import Callable
from typing import Literal

from torch import Tensor

TNormName = Literal["godel", "product", "lukasiewicz"]


def godel(truths: Tensor) -> Tensor:
    """The minimum of `truths` `[..., atoms]`."""
    return truths.amin(dim=-1)


def product(truths: Tensor) -> Tensor:
    """The product of `truths` `[..., atoms]`."""
    return truths.prod(dim=-1)


def lukasiewicz(truths: Tensor) -> Tensor:
    """1 less the shortfalls of `truths` `[..., atoms]`, and at least 0."""
    return (1 - (1 - truths).sum(dim=-1)).clamp(min=0)


TNORMS: dict[TNormName, Callable[[Tensor], Tensor]] = {
    "godel": godel,
    "product": product,
    "lukasiewicz": lukasiewicz,
}
