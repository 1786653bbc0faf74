"""Benchmark suites: YAML files that list model entries and the options that they share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, field_validator

from gaitbench.config.entries import DEFAULT_SPACE, ModelEntry
from gaitbench.config.options import BenchmarkOptions
from gaitbench.config.yaml_io import list_packaged_files, load_mapping
from gaitbench.errors import UserError
from gaitbench.models.custom import is_model_file


class _SuiteOptions(BenchmarkOptions):
    @field_validator("clip", "hop", "budget", mode="before")
    @classmethod
    def _require_unit(cls, duration: Any) -> Any:
        """As text, a bare number is refused later. Only Python callers may give a number of seconds."""
        if isinstance(duration, list):
            return ",".join(map(str, duration))
        return duration if duration is None else str(duration)


class Suite(_SuiteOptions):
    description: str = Field(default="", coerce_numbers_to_str=True)
    on_idrad: _SuiteOptions = _SuiteOptions()
    entries: list[ModelEntry] = Field(min_length=1)

    def merge_options(self, overrides: Mapping[str, Any], is_idrad: bool) -> dict[str, Any]:
        """Return the suite's options with `overrides`. An override also replaces the options that conflict with it."""
        names = set(BenchmarkOptions.model_fields)
        if overrides.keys() & {"trials", "budget"}:
            names -= {"trials", "budget"}
        if "hold_out" in overrides:
            names -= {"protocol", "folds"}
        if "protocol" in overrides:
            names -= {"hold_out"}
        options: dict[str, Any] = {}
        for source in (self, self.on_idrad) if is_idrad else (self,):
            options |= source.model_dump(include=names, exclude_unset=True, exclude_none=True)
        return options | dict(overrides)


def _resolve_paths(entry: ModelEntry, directory: Path) -> ModelEntry:
    paths = {}
    if entry.space not in (None, DEFAULT_SPACE, *list_packaged_files("searchspaces")):
        paths["space"] = str(directory / Path(str(entry.space)).expanduser())
    if is_model_file(entry.model):
        paths["model"] = str(directory / Path(entry.model).expanduser())
    return entry.model_copy(update=paths)


def load_suite(name_or_path: str | Path) -> Suite:
    """Read a packaged suite or a file. The paths in a file are relative to its directory."""
    content = load_mapping(name_or_path, "The suite", "benchmarks")
    try:
        suite = Suite.model_validate({name: value for name, value in content.items() if value is not None})
    except ValidationError as error:
        detail = error.errors()[0]
        location = " ".join(str(part + 1) if isinstance(part, int) else part for part in detail["loc"])
        raise UserError(f"{name_or_path}, at {location}: {detail['msg']}. See docs/benchmarks.md.") from None
    entries = [_resolve_paths(entry, Path(name_or_path).parent) for entry in suite.entries]
    return suite.model_copy(update={"entries": entries})
