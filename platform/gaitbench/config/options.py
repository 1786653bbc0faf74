"""The options that every training command shares."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, InstanceOf, ValidationError

from gaitbench.config.defaults import DEFAULT_WORKSPACE
from gaitbench.data.protocol_names import ProtocolName
from gaitbench.data.read_options import NO_OPTIONS, ReadOptions
from gaitbench.errors import UserError
from gaitbench.units import parse_duration


def _to_list(value: Any) -> Any:
    """Accept one number, and numbers with commas between them, as a list."""
    if isinstance(value, str):
        return value.split(",")
    return list(value) if hasattr(value, "__iter__") else [value]


def _to_filters(value: Any) -> Any:
    """Accept one COLUMN=VALUE, and a mapping from each column to a value or a list of values, as a list of filters."""
    if isinstance(value, Mapping):
        lists = {column: item if isinstance(item, list | tuple) else [item] for column, item in value.items()}
        return [f"{column}={item}" for column, items in lists.items() for item in items]
    return [value] if isinstance(value, str) else value


def _to_hold_out(value: Any) -> Any:
    """Accept a mapping from one column to one value as COLUMN=VALUE."""
    filters = _to_filters(value) if isinstance(value, Mapping) else []
    return filters[0] if len(filters) == 1 else value


Count = Annotated[int, Field(ge=1, lt=2**31)]
Counts = Annotated[tuple[Count, ...], BeforeValidator(_to_list), AfterValidator(lambda v: tuple(sorted(set(v))))]
CohortSizes = Annotated[
    tuple[Annotated[int, Field(ge=2, lt=2**31)], ...],
    BeforeValidator(_to_list),
    AfterValidator(lambda sizes: tuple(sorted(set(sizes)))),
]


class BenchmarkOptions(BaseModel):
    """The options that a suite may set. docs/commands.md explains each, under the same name."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    targets: CohortSizes = ()
    where: Annotated[tuple[str, ...], BeforeValidator(_to_filters)] = ()
    protocol: ProtocolName | None = None
    hold_out: Annotated[str | None, BeforeValidator(_to_hold_out)] = None
    folds: Counts = Field(default=(1,), min_length=1)
    clip: Annotated[tuple[str | float, ...], BeforeValidator(_to_list)] = Field(default=("3s",), min_length=1)
    hop: str | float | None = None
    train_recordings: Counts = ()
    seed: int = Field(default=0, ge=0, lt=2**31)
    cv: int | None = Field(default=None, ge=2, lt=2**31)
    repeats: Count = 1
    trials: Count | None = None
    budget: str | float | None = None

    @property
    def budget_s(self) -> float | None:
        return None if self.budget is None else parse_duration(self.budget, "--budget")


class RunOptions(BenchmarkOptions):
    data: str | Path = "simulated"
    read: InstanceOf[ReadOptions] = NO_OPTIONS
    workspace: str | Path = DEFAULT_WORKSPACE
    address: str | None = None
    storage: Annotated[str | None, BeforeValidator(lambda uri: uri and str(uri))] = None
    tracking_uri: str | None = None
    workers: Count = 1
    trials_per_gpu: Count | None = None


def parse_options(options: Mapping[str, Any]) -> RunOptions:
    """Validate the keyword arguments of an API function. Raises UserError, which names the option."""
    try:
        parsed = RunOptions(**options)
    except ValidationError as error:
        detail = error.errors()[0]
        flag = "--" + str(detail["loc"][0]).replace("_", "-")
        if detail["type"] == "extra_forbidden":
            raise UserError(f"There is no option {detail['loc'][0]}.") from None
        raise UserError(f"{flag} is {detail['input']!r}. {detail['msg']}.") from None
    if parsed.hold_out is not None and parsed.protocol:
        raise UserError(f"--hold-out {parsed.hold_out} is a protocol of its own. Remove --protocol {parsed.protocol}.")
    for clip in parsed.clip:
        parse_duration(clip, "--clip")
    for name in ("budget", "hop"):
        if getattr(parsed, name) is not None:
            parse_duration(getattr(parsed, name), f"--{name}")
    return parsed
