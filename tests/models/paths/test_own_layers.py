"""Layers of the path network, written with PyG's habits."""

import pytest
from torch_geometric.nn import Linear

import kgreason
from kgreason.models.paths import NBFNet
from kgreason.nn import NBFConv, PathConv

QUICK = {"epochs": 1, "epoch_size": 32, "hops": 2, "channels": 4, "frontier": 8}


class Largest(PathConv):
    def __init__(self, *arguments):
        super().__init__(*arguments, aggr="max")


class Lazy(PathConv):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.linear = Linear(-1, self.channels)

    def update(self, inputs):
        return self.linear(inputs).relu()


class Stateless(PathConv):
    def message(self, weight):
        return weight


@pytest.mark.parametrize("layer", [Largest, Lazy, Stateless])
def test_it_is_fitted_loaded_and_asked(layer, family, tmp_path):
    fitted = kgreason.fit(family, model=layer, options=QUICK, out=tmp_path)
    query = family.named(family.test_triples)[0][:2]
    assert not fitted.model.layer.is_stock
    assert kgreason.load(tmp_path, model=layer).ask(*query) == fitted.ask(*query) != []


def test_an_argument_that_is_not_there_is_named():
    class Wrong(PathConv):
        def message(self, x_i, x_j):
            return x_i + x_j

    with pytest.raises(kgreason.InputError, match=r"Wrong\.message 'x_i'"):
        Wrong(2)


@pytest.mark.parametrize("model", ["nbfnet", NBFConv])
def test_nbfnet_takes_the_users_settings_and_loads_by_name(model, family, tmp_path):
    options = {name: value for name, value in QUICK.items() if name != "frontier"}
    kgreason.fit(family, model=model, options=options, out=tmp_path)
    loaded = kgreason.load(tmp_path)
    assert loaded.name == "nbfnet"
    assert (loaded.model.options.hops, loaded.model.options.frontier) == (2, None)


def test_nbfnet_on_a_cpu_says_when_it_prunes(family, monkeypatch, caplog):
    monkeypatch.setattr("kgreason.models.paths.nbfnet._MOST_FACTS_ON_A_CPU", 10)
    options = {name: value for name, value in QUICK.items() if name != "frontier"}
    assert kgreason.fit(family, model="nbfnet", options=options).model.options.frontier == 64
    assert "only 64 entities send" in caplog.text


def test_nbfnet_narrows_its_frontier_to_fit_a_short_time(family):
    frontiers = [NBFNet.defaults(family, seconds)["frontier"] for seconds in (1, 5, 3600, None)]
    assert frontiers[0] < frontiers[1]
    assert frontiers[2:] == [None, None]
