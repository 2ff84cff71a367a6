import re
import tomllib
from pathlib import Path

import pytest

import kgreason
from kgreason.pipeline import fitting
from kgreason.pipeline.settings import gather_settings

DOCS = Path(__file__).parents[1] / "docs"


def samples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["usage.md", "custom-layer.md"])
def test_the_python_samples_run(page, tmp_path, monkeypatch, quick, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(kgreason, "fit", lambda *a, **k: fitting.fit(*a, **k | {"config": quick}))
    exec("\n".join(samples(page, "python")), {"__name__": __name__})
    assert "aunt(ada_ford," in capsys.readouterr().out


def test_the_sample_config_is_valid():
    (sample,) = samples("usage.md", "toml")
    assert gather_settings(tomllib.loads(sample)).student["hops"] == 2
