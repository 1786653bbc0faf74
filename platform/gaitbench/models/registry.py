"""The model registry: built-in models from each module's `MODELS` list, entry-point models, and model files."""

import importlib
import inspect
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, NamedTuple

import torch
from torch import nn

from gaitbench import models
from gaitbench.errors import UserError, format_close_match
from gaitbench.hashing import compute_hash
from gaitbench.models.custom import ModelReference, ModelSource

ENTRY_POINT_GROUP = "gaitbench.models"
HOOK_NAMES = ("loss", "embed")
"""The optional methods of a model, which docs/own-model.md describes."""


class Shape(NamedTuple):
    """The first constructor argument of every model.

    Attributes:
        people: The number of classes.
        frames: The clip length.
        rows: The number of velocity bins.
    """

    people: int
    frames: int
    rows: int


def has_hook(network: type[nn.Module], name: str) -> bool:
    """Return whether the class `network` has the method `name`. A layer of that name is not a method."""
    return inspect.isfunction(getattr(network, name, None))


@dataclass(frozen=True, kw_only=True)
class PretrainedSource:
    """A repository on Hugging Face, and the SHA-256 of its model.safetensors."""

    repository: str
    sha256: str


@dataclass(frozen=True)
class ModelSpec:
    """A registry entry.

    Attributes:
        name: The name that `--models` accepts.
        summary: A one-line description.
        network: The class, called as `network(shape, **settings)`. Its keyword arguments are the model's settings.
        reference_shape: The shape for which the model's publication states its parameter count.
        fixed_kwargs: The constructor arguments that `name` determines, such as VGG's depths.
        any_length: Whether the same weights accept clips of any length, which allows shorter training crops.
        reference_settings: The settings for which the publication states the parameter count.
        space: A custom model's search space. Those of built-in models are in searchspaces/.
        version: Part of the experiment ID, so that the trials of a changed model are never resumed. Increment a
            built-in model's version when its initialisation or its output changes. A custom model's is a hash.
        pretrained: The source of the weights that a fit starts from, if they are not random.
    """

    name: str
    summary: str
    network: type[nn.Module]
    reference_shape: Shape
    fixed_kwargs: Mapping[str, Any] = field(default_factory=dict)
    any_length: bool = False
    reference_settings: Mapping[str, Any] = field(default_factory=dict)
    space: Mapping[str, Any] | None = None
    version: str = "1"
    pretrained: PretrainedSource | None = None

    @property
    def settings(self) -> dict[str, inspect.Parameter]:
        """The constructor parameters that a search space can set, by name."""
        _, *parameters = inspect.signature(self.network, eval_str=True).parameters.values()
        return {
            parameter.name: parameter
            for parameter in parameters
            if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD)
            and parameter.name not in self.fixed_kwargs
        }

    @property
    def closed_form(self) -> bool:
        """Whether the model is trained by its `fit(clips, labels)` method, whatever its settings."""
        return bool(getattr(self.network, "closed_form", False))

    @property
    def hook_names(self) -> list[str]:
        """The optional methods that training uses."""
        return [name for name in HOOK_NAMES if has_hook(self.network, name)] + (["fit"] if self.closed_form else [])

    def build(self, shape: Shape, settings: Mapping[str, Any]) -> nn.Module:
        """Construct the network.

        Args:
            shape: The input size and the number of classes.
            settings: A trial's settings. Those that are not constructor parameters are ignored.
        """
        kwargs = {name: settings[name] for name in self.settings if name in settings}
        return self.network(shape, **self.fixed_kwargs, **kwargs)

    def count_parameters(self, shape: Shape, settings: Mapping[str, Any]) -> int:
        """Return the parameter count of `build(shape, settings)`, without allocating the weights."""
        with torch.device("meta"):
            return sum(parameter.numel() for parameter in self.build(shape, settings).parameters())


@cache
def get_builtin_models() -> dict[str, ModelSpec]:
    """Return the entries of the `MODELS` lists in this package's modules, by name."""
    module_names = [f"{models.__name__}.{module_info.name}" for module_info in pkgutil.iter_modules(models.__path__)]
    modules = map(importlib.import_module, module_names)
    return {spec.name: spec for module in modules for spec in getattr(module, "MODELS", ())}


def list_model_names() -> list[str]:
    """Return the names of the built-in models, followed by those of the entry-point models."""
    entry_point_names = [entry_point.name.lower() for entry_point in entry_points(group=ENTRY_POINT_GROUP)]
    return list(dict.fromkeys([*get_builtin_models(), *entry_point_names]))


def _build_custom_spec(name: str, network: Any, version: str) -> ModelSpec:
    if not (isinstance(network, type) and issubclass(network, nn.Module)):
        raise UserError(f"The model {name} must be a subclass of torch.nn.Module.")
    try:
        parameters = list(inspect.signature(network, eval_str=True).parameters.values())
    except Exception as error:  # Annotations are user code, and this call is the first to evaluate them.
        raise UserError(f"{name}: an annotation of its __init__ raises {type(error).__name__}: {error}") from error
    has_required_setting = any(
        parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
        for parameter in parameters[1:]
    )
    if not parameters or has_required_setting:
        raise UserError(f"The model {name} must take `shape`, followed only by parameters with default values.")
    space = getattr(network, "space", {})
    if not isinstance(space, Mapping):
        raise UserError(f"The `space` of {name} must be a dict from settings to choices, not {type(space).__name__}.")
    if getattr(network, "closed_form", False) and not has_hook(network, "fit"):
        raise UserError(f"The model {name} sets `closed_form`, so it needs a method `fit(clips, labels)`.")
    if hook_names := [hook_name for hook_name in (*HOOK_NAMES, "fit") if has_hook(network, hook_name)]:
        version = compute_hash(version, hook_names)  # A hook that training begins to use changes the results.
    summary = (network.__doc__ or "").strip().partition("\n")[0]
    any_length = bool(getattr(network, "any_length", False))
    return ModelSpec(name, summary, network, Shape(100, 115, 192), any_length=any_length, space=space, version=version)


def _compute_entry_point_version(entry_point: EntryPoint, network: Any) -> str:
    """Hash the source of the module that defines `network`, and the version of the entry point's distribution."""
    module = inspect.getmodule(network)
    try:
        source = inspect.getsource(module) if module else ""
    except (OSError, TypeError):  # A compiled module has no source.
        source = ""
    return compute_hash(source, entry_point.dist.version if entry_point.dist else "")


def _load_entry_point(entry_point: EntryPoint) -> ModelSpec:
    name = entry_point.name.lower()
    try:
        network = entry_point.load()
    except (ImportError, AttributeError) as error:
        raise UserError(f"The installed model {name} cannot be loaded: {error}") from error
    return _build_custom_spec(name, network, _compute_entry_point_version(entry_point, network))


@cache
def get_model(reference: ModelReference) -> ModelSpec:
    """Return a model's registry entry, or raise `UserError` if the model is unknown or invalid.

    Args:
        reference: A lower-case model name, or a custom model's source, which this call executes.
    """
    if isinstance(reference, ModelSource):
        return _build_custom_spec(reference.name, reference.load_class(), compute_hash(reference.code))
    if reference in get_builtin_models():
        return get_builtin_models()[reference]
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        if entry_point.name.lower() == reference:
            return _load_entry_point(entry_point)
    suggestion = format_close_match(reference, list_model_names())
    raise UserError(f"There is no model '{reference}'. {suggestion} For a custom model, use FILE.py:CLASS.")
