"""Functions that list and check models."""

from typing import TYPE_CHECKING

from gaitbench.models.custom import normalize_model_name, resolve_model_reference
from gaitbench.progress import LOGGING_PROGRESS

if TYPE_CHECKING:
    import polars as pl


def models() -> "pl.DataFrame":
    """List the built-in and installed models.

    Returns:
        A row per model: `name`, `summary`, the default `settings`, and the number of `parameters` for the `input`
        that its publication states.
    """
    from gaitbench.models.registry import get_model, list_model_names
    from gaitbench.reporting.dataframes import to_frame

    return to_frame(
        [
            {
                "name": spec.name,
                "summary": spec.summary,
                "parameters": spec.count_parameters(spec.reference_shape, spec.reference_settings) or None,
                "input": spec.reference_shape._asdict() | dict(spec.reference_settings),
                "settings": {name: parameter.default for name, parameter in spec.settings.items()},
            }
            for spec in map(get_model, list_model_names())
        ]
    )


def check_model(model: str) -> "pl.DataFrame":
    """Check that a model meets the contract in docs/own-model.md.

    Args:
        model: A model's name, or `FILE.py:CLASS`.

    Returns:
        A row per `check`, with its `problem`, which is null if the check passed. `hooks` names the optional
        methods that were found: `loss`, `embed` and `fit`.
    """
    import safetensors.torch

    from gaitbench.config.distributions import get_initial_settings
    from gaitbench.config.search_space import load_space
    from gaitbench.models.registry import get_model
    from gaitbench.reporting.dataframes import to_frame
    from gaitbench.training.model_checks import ModelUnderTest, run_model_checks
    from gaitbench.workflows.pretrained import load_pretrained_weights

    reference = resolve_model_reference(normalize_model_name(model))
    spec = get_model(reference)
    initial_settings = get_initial_settings(load_space("cpu", spec))
    model_settings = {name: value for name, value in initial_settings.items() if name in spec.settings}
    weights = safetensors.torch.load(load_pretrained_weights(spec, LOGGING_PROGRESS)) if spec.pretrained else None
    problems = run_model_checks(ModelUnderTest(reference, model_settings, weights))
    hooks = ", ".join(spec.hook_names)
    return to_frame([{"check": check, "problem": problem, "hooks": hooks} for check, problem in problems.items()])
