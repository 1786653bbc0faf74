"""The keys that decide which results belong together. Their IDs name stored files, so the hashed keys are literal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from gaitbench.hashing import compute_hash


@dataclass(frozen=True, kw_only=True)
class BenchmarkKey:
    """What the rows of one ranking share."""

    split_ids: Mapping[int, str]
    """By fold: a hash of the segments that are trained, validated, enrolled and tested on."""
    clip_s: float
    hop_s: float
    preprocessing_version: int
    protocol: str
    train_share: float
    simulated: bool
    train_recordings: int | None = None
    """The most recordings per person that are trained on. It is hashed and stored only if it is set."""

    # The remaining fields describe the splits, and are not hashed.
    dataset: str
    data_id: str
    """A hash of the cohort's recordings, whatever the protocol."""
    leaky: bool
    people: tuple[str, ...]
    where: tuple[str, ...] = ()
    """The filters that selected the recordings, such as "gait=walk"."""
    held_out_column: str | None = None
    held_out_values: Mapping[int, str] = field(default_factory=dict)
    """By fold: the value of `held_out_column` that is tested on."""

    def _get_identity(self) -> dict[str, Any]:
        optional = {"train_recordings": self.train_recordings} if self.train_recordings else {}
        return optional | {
            "splits": {str(fold): split_id for fold, split_id in self.split_ids.items()},
            "clip_s": self.clip_s,
            "hop_s": self.hop_s,
            "preprocessing_version": self.preprocessing_version,
            "protocol": self.protocol,
            "train_share": float(self.train_share),
            "simulated": self.simulated,
        }

    @cached_property
    def id(self) -> str:
        return compute_hash(self._get_identity())

    @property
    def folds(self) -> list[int]:
        return sorted(self.split_ids)

    @property
    def held_out_condition(self) -> str | None:
        """What `--hold-out` tests on, such as "gait=stride". It is None under any other protocol."""
        if self.held_out_column is None:
            return None
        values = "|".join(self.held_out_values[fold] for fold in self.folds)
        return f"{self.held_out_column}={values}" + (" in turn" if len(self.folds) > 1 else "")

    @property
    def title_parts(self) -> dict[str, str]:
        """The phrases of `title`. Those of `clip_s` and `train_recordings` have the field's name as their key."""
        is_marked = self.simulated and self.dataset != "simulated"
        parts = {"dataset": f"{self.dataset} (simulated)" if is_marked else self.dataset}
        if self.where:
            parts["where"] = " and ".join(self.where)
        parts["people"] = f"{len(self.people)} people"
        if self.held_out_condition:
            parts["protocol"] = f"held-out {self.held_out_condition}"
        else:
            parts["protocol"] = f"{self.protocol} (LEAKY)" if self.leaky else self.protocol
        parts["clip_s"] = f"{self.clip_s:g} s clips" + (f" every {self.hop_s:g} s" if self.hop_s != 0.5 else "")
        if self.train_share < 1:
            parts["train_share"] = f"{self.train_share:.0%} of the training data"
        if self.train_recordings:
            noun = "recordings" if self.train_recordings > 1 else "recording"
            parts["train_recordings"] = f"{self.train_recordings} training {noun} each"
        if not self.held_out_condition:
            parts["folds"] = f"{'folds' if len(self.folds) > 1 else 'fold'} {', '.join(map(str, self.folds))}"
        return parts

    @property
    def title(self) -> str:
        """A description for people. Unlike `id`, it may be the same for two benchmarks."""
        return ", ".join(self.title_parts.values())

    def to_dict(self) -> dict[str, Any]:
        description = {"dataset": self.dataset, "data_id": self.data_id, "leaky": self.leaky, "people": self.people}
        if self.where:
            description["where"] = self.where
        if self.held_out_column is not None:
            values = {str(fold): self.held_out_values[fold] for fold in self.folds}
            description["hold_out"] = {"column": self.held_out_column, "values": values}
        return self._get_identity() | description

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        hold_out = stored.get("hold_out", {"column": None, "values": {}})
        return cls(
            split_ids={int(fold): split_id for fold, split_id in stored["splits"].items()},
            clip_s=stored["clip_s"],
            hop_s=stored["hop_s"],
            preprocessing_version=stored["preprocessing_version"],
            protocol=stored["protocol"],
            train_share=stored["train_share"],
            simulated=stored["simulated"],
            dataset=stored["dataset"],
            data_id=stored["data_id"],
            leaky=stored["leaky"],
            people=tuple(stored["people"]),
            train_recordings=stored.get("train_recordings"),
            where=tuple(stored.get("where", ())),
            held_out_column=hold_out["column"],
            held_out_values={int(fold): value for fold, value in hold_out["values"].items()},
        )


@dataclass(frozen=True, kw_only=True)
class ExperimentKey:
    """What one leaderboard row is the result of. Restricted to one fold, it identifies a study."""

    benchmark: BenchmarkKey
    model: str
    model_version: str
    training_version: int
    label: str
    """The model's name, or what a suite calls this entry. Entries with different labels are searched separately."""
    space: Mapping[str, Any]
    """The search space in its stored form."""
    seed: int
    cv: int | None
    ablation: Mapping[str, Any] | None = None
    """For a refit of an ablation: the changed setting with its value, or no item for the unchanged refit."""

    @cached_property
    def id(self) -> str:
        return compute_hash(self.to_dict() | {"benchmark": self.benchmark.id})

    def select_fold(self, fold: int) -> Self:
        """Return the key of this experiment's study on `fold`."""
        return replace(self, benchmark=replace(self.benchmark, split_ids={fold: self.benchmark.split_ids[fold]}))

    def to_dict(self) -> dict[str, Any]:
        optional = {} if self.ablation is None else {"ablation": dict(self.ablation)}
        return optional | {
            "benchmark": self.benchmark.to_dict(),
            "model": self.model,
            "model_version": self.model_version,
            "training_version": self.training_version,
            "label": self.label,
            "space": dict(self.space),
            "seed": self.seed,
            "cv": self.cv,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            benchmark=BenchmarkKey.from_dict(stored["benchmark"]),
            model=stored["model"],
            model_version=stored["model_version"],
            training_version=stored["training_version"],
            label=stored["label"],
            space=stored["space"],
            seed=stored["seed"],
            cv=stored["cv"],
            ablation=stored.get("ablation"),
        )


def join_folds(study_keys: Sequence[ExperimentKey]) -> ExperimentKey:
    """Return the first key with the folds of all `study_keys`."""
    split_ids = {fold: split_id for key in study_keys for fold, split_id in key.benchmark.split_ids.items()}
    return replace(study_keys[0], benchmark=replace(study_keys[0].benchmark, split_ids=split_ids))
