"""Model entries: a model, and the settings that a command may vary for it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, InstanceOf

from gaitbench.config.distributions import (
    Categorical,
    Space,
    count_configurations,
    get_initial_settings,
    serialize_space,
)
from gaitbench.config.options import CohortSizes
from gaitbench.config.presets import get_presets
from gaitbench.config.search_space import WINDOW_SIZE, load_space, parse_space
from gaitbench.config.yaml_io import load_mapping, make_missing_file_error
from gaitbench.errors import UserError
from gaitbench.hashing import compute_hash
from gaitbench.models.custom import (
    ModelReference,
    ModelSource,
    normalize_model_name,
    resolve_model_class,
    resolve_model_reference,
)
from gaitbench.models.registry import get_model

DEFAULT_SPACE = "default"


class ModelEntry(BaseModel):
    """Its fields are the keys of an entry in a suite; docs/benchmarks.md explains them."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    model: Annotated[str, BeforeValidator(normalize_model_name)]
    label: str | None = None
    space: str | Path | None = DEFAULT_SPACE
    settings: dict[str, Any] = {}
    targets: CohortSizes = ()
    clip: str | None = None
    train_share: float = Field(default=1.0, gt=0, le=1)
    source: InstanceOf[ModelSource] | None = None
    """Of a class that was passed to the API. A suite cannot set it."""

    @cached_property
    def reference(self) -> ModelReference:
        """A model's file is read once, so that editing it does not affect a running search."""
        return self.source or resolve_model_reference(self.model)

    @property
    def has_default_space(self) -> bool:
        return self.space == DEFAULT_SPACE and not self.settings


class FixedEntry(ModelEntry):
    """One configuration, for `train` and `audit`: its `settings`, or else the initial settings of its `space`."""

    is_preset: bool = False


def make_entry(model: str | type, space: str | Path = DEFAULT_SPACE) -> ModelEntry:
    """Return the entry that searches `space` for `model`: a name, FILE.py:CLASS, or a class."""
    if isinstance(model, str):
        return ModelEntry(model=model, space=space)
    if not isinstance(model, type):
        raise UserError(f"A model must be a name, FILE.py:CLASS or a class, not a {type(model).__name__} instance.")
    source = resolve_model_class(model)
    return ModelEntry(model=source.name, space=space, source=source)


def resolve_space(entry: ModelEntry, has_gpu: Callable[[], bool]) -> Space:
    """Return the search space of `entry`. `has_gpu` is called only if it has to select the default space."""
    model = get_model(entry.reference)
    overrides = parse_space(model, entry.settings, f"The settings of {entry.label or entry.model}")
    if entry.space is None:
        return overrides
    source = entry.space
    if source == DEFAULT_SPACE:
        source = "gpu" if has_gpu() else "cpu"
    space = load_space(source, model) | overrides
    if WINDOW_SIZE in space and not isinstance(space[WINDOW_SIZE], Categorical):
        raise UserError(f"--space {entry.space}: {WINDOW_SIZE} must be a list, as each size is computed beforehand.")
    if isinstance(entry, FixedEntry):
        return {name: Categorical((value,)) for name, value in get_initial_settings(space).items()}
    return space


def make_fixed_entry(model_or_name: str | type, config: str | Path | Mapping[str, Any] | None) -> FixedEntry:
    """Return the entry of one configuration, with a label that differs from that of the model's searches.

    Args:
        model_or_name: A model's name, FILE.py:CLASS, or a class.
        config: Settings, a file of them, a preset's name, or None for the initial settings of the default space.
    """
    entry = make_entry(model_or_name)
    model = get_model(entry.reference)
    if config is None:
        return FixedEntry(model=entry.model, source=entry.source, label=f"{model.name}-start")
    presets, preset_name, source = get_presets(model.name), None, f"--config {config}"
    if isinstance(config, Mapping):
        settings, source = dict(config), "config"
    elif Path(config).expanduser().is_file():
        settings = load_mapping(config, "--config")
    elif str(config).lower() in presets:
        preset_name = str(config).lower()
        settings = presets[preset_name]
    else:
        raise make_missing_file_error(config, "--config", presets)
    space = parse_space(model, settings, source)
    if count_configurations(space) > 1:
        raise UserError(f"{source} must give each setting one value. To search among several, use `search --space`.")
    return FixedEntry(
        model=entry.model,
        source=entry.source,
        label=f"{model.name}-{preset_name or compute_hash(serialize_space(space))[:6]}",
        space=None,
        settings=settings,
        is_preset=any(preset.items() <= get_initial_settings(space).items() for preset in presets.values()),
    )
