from pathlib import Path

import pytest

from gaitbench.config.distributions import count_configurations, deserialize_space, serialize_space
from gaitbench.config.entries import ModelEntry, resolve_space
from gaitbench.config.search_space import load_space
from gaitbench.config.suite import load_suite
from gaitbench.errors import UserError
from gaitbench.models.registry import Shape, get_builtin_models, get_model
from gaitbench.search.sampler import suggest_settings

TCN = get_model("tcn")


def load_space_text(text):
    Path("space.yaml").write_text(text)
    return load_space("space.yaml", TCN)


@pytest.mark.parametrize("name", ["paper", "cpu", "gpu"])
@pytest.mark.parametrize("model", get_builtin_models().values(), ids=get_builtin_models())
def test_every_model_has_a_space_whose_settings_build(name, model):
    space, tried = load_space(name, model), []
    assert count_configurations(space) > 1 and deserialize_space(serialize_space(space)) == space
    for seed in range(3):
        settings, _ = suggest_settings(space, [], tried, 9, [seed])
        tried.append(settings)
        assert model.count_parameters(Shape(10, 30, 32), settings) or model.closed_form


def test_the_paper_space_is_table_2():
    space = serialize_space(load_space("paper", TCN))
    assert {name: sorted(values) for name, values in space.items() if len(values) > 1 and isinstance(values, list)} == {
        "activation": ["mish", "relu", "swish"],
        "batch_size": [16, 32, 64, 128, 256],
        "network_size": ["large", "medium", "small"],
        "layers": [6, 7, 8, 9],
        "optimizer": ["nadam", "rmsprop", "sgd"],
        "window_size": [64, 128, 256],
    }
    assert (space["learning_rate"]["low"], space["learning_rate"]["high"]) == (0.09, 0.15)


@pytest.mark.parametrize(("name", "count"), [("quick", 12), ("paper-tcn", 15), ("paper-dsda", 19)])
def test_the_packaged_suites_are_valid(name, count):
    assert len([resolve_space(entry, lambda: False) for entry in load_suite(name).entries]) == count


def test_spelling_variants_give_the_same_space():
    typed = load_space_text("TCN:\n  Optimiser: [AdamW, SGD]\n  learning rate: {low: 1e-3, high: '0.1', log: yes}\n")
    assert typed == load_space_text("optimizer: [adamw, sgd]\nlearning_rate: {low: 0.001, high: 0.1, log: true}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("layrs: 3", "Did you mean layers"),
        ("layers: []", "list is empty"),
        ("layers: 2.5", "2.5 is not allowed"),
        ("layers: 4000", "from 1 to 24"),
        ("activation: tanh", "'relu'"),
        ("learning_rate: {low: 0.1, high: 0.01}", "low must be below high"),
        ("learning_rate: .nan", "must be from"),
        ("window_size: {low: 64, high: 256}", "must be a list"),
        ("dsda: {layers: 3}", "no block for tcn"),
        ("tcn: {layers: 3}\ntnc: {layers: 3}", "'tnc' is not a model"),
        ("layers: 3\nlayers: 4", "duplicate key"),
        ("layers: [3", "not valid YAML"),
        ("epochs: 0", "and not 0"),
        ("beta2: 1", "and not 1"),
        ("layers: &a [*a]", "not valid YAML"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(30)),
            "100,000 values",
        ),
        (
            "a0: &a0 {x: 1}\n" + "".join(f"a{i + 1}: &a{i + 1} {{<<: [*a{i}, *a{i}]}}\n" for i in range(40)),
            "100,000 values",
        ),
    ],
)
def test_invalid_space_is_refused_with_its_cause(text, cause):
    Path("space.yaml").write_text(text)
    with pytest.raises(UserError, match=cause):
        resolve_space(ModelEntry(model="tcn", space="space.yaml"), bool)
