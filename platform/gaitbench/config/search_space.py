"""Reads and validates search spaces, so that no trial fails on a mistake in the file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from gaitbench.config.distributions import Categorical, Distribution, NumericRange, Space
from gaitbench.config.yaml_io import list_packaged_files, load_mapping
from gaitbench.data.read_options import WINDOW_SIZE_RANGE
from gaitbench.errors import UserError, format_close_match
from gaitbench.models.custom import is_model_file, normalize_model_name
from gaitbench.models.registry import ModelSpec, Shape, get_builtin_models, list_model_names
from gaitbench.training.hyperparameters import INPUT_SETTINGS, TrainingHyperparameters

WINDOW_SIZE = "window_size"
SHARED_BLOCK = "all"
RANGE_KEYS = {"low", "high", "log", "start"}


@dataclass(frozen=True)
class _Bounds:
    low: float
    high: float = 1e6
    excluded: float | None = None
    """An end that is itself not allowed."""


SETTING_BOUNDS = {
    WINDOW_SIZE: _Bounds(*WINDOW_SIZE_RANGE),
    **dict.fromkeys(("last_stage", "stages"), _Bounds(1, 4)),
    "centers": _Bounds(1, 512),
    "shrinkage": _Bounds(1e-3, 1e3),
    "margin": _Bounds(0, 1),
    "layers": _Bounds(1, 24),
    "dropout": _Bounds(0, 0.99),
    "width": _Bounds(0.01, 8),
    "batch_size": _Bounds(2, 65536),
    **dict.fromkeys(("crop_s", "epochs", "learning_rate", "epsilon"), _Bounds(0, excluded=0)),
    **dict.fromkeys(("sgd_momentum", "beta2", "label_smoothing", "time_mask", "velocity_shift"), _Bounds(0, 1, 1)),
}


def get_setting_types(model: ModelSpec) -> dict[str, Any]:
    """Return the type of each setting that `model` takes, general ones included."""
    types: dict[str, Any] = {WINDOW_SIZE: int}
    for field in fields(TrainingHyperparameters):
        if not model.closed_form or field.name in INPUT_SETTINGS:
            types[field.name] = field.type
    for name, parameter in model.settings.items():
        value_type = type(parameter.default) if parameter.annotation is parameter.empty else parameter.annotation
        types[name] = Any if value_type is NoneType else value_type
    return types


@cache
def _get_type_adapter(value_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(value_type)


def _parse_value(name: str, value: Any, value_type: Any) -> Any:
    if isinstance(value, list | dict):
        raise ValueError("its choices must be scalar values")
    if isinstance(value, bool) and value_type is not bool:
        raise ValueError(f"{value} is not a value that it takes")
    try:
        is_choice = get_origin(value_type) is Literal
        value = _get_type_adapter(value_type).validate_python(str(value).lower() if is_choice else value)
    except ValidationError as error:
        raise ValueError(f"{value!r} is not allowed. {error.errors()[0]['msg']}") from None
    if type(value) in (int, float):
        bounds = SETTING_BOUNDS.get(name, _Bounds(1 if type(value) is int else 0))
        if not bounds.low <= value <= bounds.high or value == bounds.excluded:
            exception = "" if bounds.excluded is None else f", and not {bounds.excluded:g}"
            raise ValueError(f"{value} must be from {bounds.low:g} to {bounds.high:g}{exception}")
    return value


def _parse_range(name: str, spec: Mapping[str, Any], value_type: Any) -> NumericRange:
    if not {"low", "high"} <= spec.keys() <= RANGE_KEYS or not {int, float} & {value_type, *get_args(value_type)}:
        raise ValueError("write a value, a list, or for numbers a range such as {low: 0.001, high: 0.1, log: true}")
    low, high = (_parse_value(name, spec[end], value_type) for end in ("low", "high"))
    log = _parse_value("log", spec.get("log", False), bool)
    if None in (low, high) or not low < high or (log and low <= 0):
        raise ValueError("low must be below high, and above 0 for a log range")
    midpoint = math.sqrt(low * high) if log else (low + high) / 2
    initial_value = _parse_value(name, spec.get("start", round(midpoint) if type(low) is int else midpoint), value_type)
    if initial_value is None or not low <= initial_value <= high:
        raise ValueError("start must lie from low to high")
    return NumericRange(low=low, high=high, log=log, initial_value=initial_value)


def _parse_distribution(model: ModelSpec, name: str, spec: Any, value_type: Any) -> Distribution:
    if isinstance(spec, dict):
        return _parse_range(name, spec, value_type)
    choices = [_parse_value(name, value, value_type) for value in (spec if isinstance(spec, list | tuple) else [spec])]
    if not choices:
        raise ValueError("its list is empty")
    if value_type is str and model.space is None:  # Only the model's constructor can validate free text.
        for choice in choices:
            model.count_parameters(Shape(2, 150, 32), {name: choice})
    return Categorical(tuple(dict.fromkeys(choices)))


def parse_space(model: ModelSpec, specs: Mapping[str, Any], source: str) -> Space:
    """Validate a space for `model`.

    Args:
        model: The model whose settings are named.
        specs: By setting: a value, a list of choices, or a range.
        source: Where `specs` come from, for error messages.
    """
    types, space = get_setting_types(model), {}
    for key, spec in specs.items():
        name = str(key).strip().lower().replace("-", "_").replace(" ", "_").replace("optimiser", "optimizer")
        if name not in types:
            raise UserError(f"{source}: {model.name} has no setting '{key}'. {format_close_match(name, types)}")
        try:
            space[name] = _parse_distribution(model, name, spec, types[name])
        except ValueError as error:
            raise UserError(f"{source}, {model.name}'s {name}: {error}.") from None
    return space


def load_space(name_or_path: str | Path, model: ModelSpec) -> Space:
    """Read the space of `model` from a file with a block per model and an optional `all`, or with settings alone."""
    source = f"--space {name_or_path}"
    content = load_mapping(name_or_path, "--space", "searchspaces")
    blocks = {normalize_model_name(name): block for name, block in content.items()}
    block_names = [SHARED_BLOCK, *list_model_names(), *filter(is_model_file, blocks)]
    if not blocks.keys() & set(block_names):
        return parse_space(model, content, source)
    for name, block in blocks.items():
        if name not in block_names:
            raise UserError(f"{source}: '{name}' is not a model. {format_close_match(name, block_names)}")
        if not isinstance(block, dict):
            raise UserError(f"{source}: '{name}' needs settings below it.")
    if not blocks.keys() & {model.name, SHARED_BLOCK} and model.space is None:
        raise UserError(f"{source} has no block for {model.name}. Add one, or leave that model out of --models.")
    # What `all` sets for other models is skipped. What no model takes is kept, so that parse_space reports it.
    skipped = {name for other in get_builtin_models().values() for name in get_setting_types(other)}
    skipped -= get_setting_types(model).keys()
    if model.space is not None and str(name_or_path) in list_packaged_files("searchspaces"):
        skipped |= model.settings.keys()  # A custom model's `activation`, say, need not take the built-in values.
    shared = {name: spec for name, spec in blocks.get(SHARED_BLOCK, {}).items() if name not in skipped}
    if model.name not in blocks and model.space:
        return parse_space(model, shared, source) | parse_space(model, model.space, "The class's `space`")
    return parse_space(model, shared, source) | parse_space(model, blocks.get(model.name, {}), source)
