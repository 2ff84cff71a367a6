"""Which model `fit` trains, given what the user brought."""

import logging

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.logic import Rule
from kgreason.models.registry import DEFAULT_MODELS, MODELS, Model
from kgreason.pipeline.settings import Settings

logger = logging.getLogger(__name__)


def models_to_try(chosen: Model | None, settings: Settings, given: list[str]) -> list[Model]:
    """The models that take what was `given`, best first: those with settings go before the rest."""
    models = [MODELS[name] for name in DEFAULT_MODELS] if chosen is None else [chosen]
    for argument in given:
        if not (able := [model for model in models if argument in model.cls.takes]):
            takers = ", ".join(name for name, m in MODELS.items() if argument in m.cls.takes)
            raise InputError(f"{models[0].name} takes no {argument}; these models do: {takers}")
        models = able

    def given_section(model: Model) -> str | None:
        if model.cls.section in settings.sections:
            return model.cls.section
        return "mining" if settings.mining and "rules" in model.cls.takes else None

    ordered = sorted(models, key=lambda m: (m.cls.section, "mining", None).index(given_section(m)))
    if (best := ordered[0]) != models[0]:
        logger.info("training %s, since there are [%s] settings", best.name, given_section(best))
    return ordered


def first_to_take(rules: list[Rule] | None, models: list[Model], graph: KnowledgeGraph) -> Model:
    if rules is None or len(models) == 1:
        return models[0]
    objection = None
    for model in (model for model in models if "rules" in model.cls.takes):
        if (own := model.cls.objection(graph, rules)) is None:
            if objection:
                logger.info("training %s, since %s", model.name, objection)
            return model
        objection = own
    raise InputError(objection)
