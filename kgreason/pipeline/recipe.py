"""The settings and the rules that a folder keeps, so that a later fit can repeat them."""

import logging
from typing import Any

from kgreason.errors import InputError
from kgreason.logic import Rule
from kgreason.models.registry import MODELS, Model
from kgreason.pipeline.settings import Settings
from kgreason.pipeline.teachers import NO_TEACHER

logger = logging.getLogger(__name__)


def recipe_of(
    settings: Settings, chosen: Model | None, teacher: Any, rules: list[Rule] | None
) -> dict[str, Any]:
    """What a later fit of the saved folder repeats. A class of the user's is only noted."""
    config, own, of_models = {}, {}, {model.cls.section for model in MODELS.values()}
    if chosen is None or chosen.is_registered:
        sections = of_models | {"options"}
        config = settings.model_dump(mode="json", include={"mining", "sections", "time", "seed"})
        config |= {name: part for name, part in config.pop("sections").items() if name in sections}
        config |= {"model": chosen and chosen.name}
        if teacher == NO_TEACHER or (isinstance(teacher, Model) and teacher.is_registered):
            config["teacher"] = NO_TEACHER if teacher == NO_TEACHER else teacher.name
    else:
        own = {"class": chosen.name}
    # A model's section may have chosen that model, even if it is empty.
    given = {name: value for name, value in config.items() if value or name in of_models}
    return {"settings": given, "rules": rules and [rule.to_json() for rule in rules], **own}


def repeated_settings(recipe: dict[str, Any]) -> dict[str, Any] | None:
    """The config of a fit that was given no model and no settings."""
    if "class" in recipe:  # The default model would take its place unnoticed.
        raise InputError(
            f"that reasoner was fitted with {recipe['class']}, which a folder cannot hold; "
            "give that class or another model with --model (in Python, model=)"
        )
    if settings := recipe.get("settings"):
        logger.info("the settings of the last fit apply again: %s", settings)
    return settings
