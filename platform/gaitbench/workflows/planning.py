"""Turns options into studies with their data. Every mistake that can be found without Ray is found here."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product
from typing import Any

from gaitbench.config.distributions import Space, serialize_space
from gaitbench.config.entries import FixedEntry, ModelEntry
from gaitbench.config.options import RunOptions
from gaitbench.config.presets import overlaps_selection_data
from gaitbench.config.search_space import WINDOW_SIZE
from gaitbench.data.cache import DEFAULT_WINDOW_SIZE, SpectrogramCache
from gaitbench.data.cohorts import choose_cohorts, choose_hold_out_cohorts
from gaitbench.data.conditions import filter_dataset, format_names
from gaitbench.data.fingerprints import compute_content_fingerprint, compute_file_fingerprint
from gaitbench.data.hold_out import HOLD_OUT_PROTOCOL, HoldOut, parse_hold_out
from gaitbench.data.loading import raise_if_problems
from gaitbench.data.protocols import PROTOCOLS, EvaluationProtocol, Segment
from gaitbench.data.recording import Dataset, Recording
from gaitbench.data.spectrograms import CohortSpectrograms, load_spectrograms
from gaitbench.data.splits import Split, make_split
from gaitbench.errors import UserError
from gaitbench.hashing import compute_hash
from gaitbench.models.custom import ModelReference
from gaitbench.models.registry import get_model
from gaitbench.progress import Progress
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.radar.grid import Grid
from gaitbench.store.keys import BenchmarkKey, ExperimentKey
from gaitbench.store.migrations import compute_format_1_split_id
from gaitbench.store.records import Study
from gaitbench.store.workspace import Workspace
from gaitbench.training.loop import FitConfig, get_training_version
from gaitbench.units import parse_duration

MIN_CLIP_FRAMES = 8


@dataclass(frozen=True, kw_only=True)
class StudyPlan:
    """A study, and the data that it runs on."""

    experiment: ExperimentKey
    study: Study
    model: ModelReference
    split: Split
    clip_spec: ClipSpec
    spectrograms: CohortSpectrograms
    recordings: Mapping[str, Recording]
    """The cohort's, by ID."""
    is_motion_removed: bool = False
    """For the audit: every frame of a segment is replaced by the segment's mean."""

    @property
    def name(self) -> str:
        benchmark = self.experiment.benchmark
        share = f", {benchmark.train_share:.0%} of the data" if benchmark.train_share < 1 else ""
        if benchmark.train_recordings:
            share += f", {benchmark.title_parts['train_recordings']}"
        cohort, fold = f"{len(benchmark.people)} people", f"fold {self.study.fold}"
        if condition := self.study.key.benchmark.held_out_condition:
            fold = f"held-out {condition}"
        return f"{self.experiment.label}, {cohort}, {benchmark.clip_s:g} s{share}, {fold}"

    @property
    def fit_config(self) -> FitConfig:
        """Without settings or limits."""
        return FitConfig(
            model=self.model,
            settings={},
            person_count=len(self.split.trained_people),
            clip_spec=self.clip_spec,
            seed=self.experiment.seed,
        )

    @property
    def test_set_id(self) -> str:
        """The same for the same test recordings, however they are read and cut into clips."""
        is_by_recording = self.experiment.benchmark.protocol not in ("time-blocks", "shuffled-clips")
        digest_counts = Counter(recording.digest for recording in self.recordings.values())
        parts = []
        for segment in self.split.test:
            recording = self.recordings[segment.recording_id]
            content_id = recording.digest if digest_counts[recording.digest] == 1 else recording.id
            parts.append((content_id, 0 if is_by_recording else segment.start))
        return compute_hash(sorted(parts))

    @property
    def training_fingerprints(self) -> tuple[str, ...]:
        """Of the recordings that the study trains, validates or enrols on, and of the others in their groups."""
        split, fingerprints = self.split, set()
        segments = chain(split.refit, split.enrollment, *(part.train + part.valid for part in split.validations))
        group_keys = {self.recordings[segment.recording_id].group_key for segment in segments}
        for recording_id, recording in self.recordings.items():
            if recording.group_key in group_keys:
                fingerprints.add(compute_file_fingerprint(recording))
                fingerprints.add(compute_content_fingerprint(self.spectrograms.content_hashes[recording_id]))
        return tuple(sorted(fingerprints))


def compute_split_id(split: Split, recordings: Mapping[str, Recording], grid: Grid) -> str:
    """Hash the segments of `split` themselves, so that no protocol can leave out an input."""

    def describe(segments: list[Segment]) -> list[Any]:
        return [
            (s.recording_id, recordings[s.recording_id].options.to_dict(), s.person, s.start, s.stop) for s in segments
        ]

    return compute_hash(
        {
            "validations": [(describe(part.train), describe(part.valid)) for part in split.validations],
            "refit": describe(split.refit),
            "enrollment": describe(split.enrollment),
            "test": describe(split.test),
            "grid": grid.to_dict(),
        }
    )


def _is_balanced(split: Split) -> bool:
    """Whether all people have segments of the same lengths, within each training and validation set."""
    for segments in (
        split.refit,
        *(part.train for part in split.validations),
        *(part.valid for part in split.validations),
    ):
        lengths_by_person = defaultdict(list)
        for segment in segments:
            lengths_by_person[segment.person].append(segment.stop - segment.start)
        if len({tuple(sorted(lengths)) for lengths in lengths_by_person.values()}) > 1:
            return False
    return True


@dataclass(frozen=True, kw_only=True)
class _CohortPlanner:
    """Plans the studies of one cohort."""

    dataset: Dataset
    options: RunOptions
    protocol: str
    hold_out: HoldOut | None
    where: tuple[str, ...]
    recordings_by_person: dict[str, list[Recording]]
    spectrograms: CohortSpectrograms
    stored_studies: Sequence[Study]

    @property
    def recordings(self) -> dict[str, Recording]:
        return {recording.id: recording for recording in chain(*self.recordings_by_person.values())}

    @property
    def _protocol_definition(self) -> EvaluationProtocol:
        return self.hold_out.protocol if self.hold_out else PROTOCOLS[self.protocol]

    @property
    def _folds(self) -> tuple[int, ...]:
        return self.hold_out.folds if self.hold_out else self.options.folds

    def _make_clip_spec(self, clip: str | float) -> ClipSpec:
        rate_hz = self.spectrograms.grid.frame_rate_hz
        hop_s = parse_duration(self.options.hop or self.dataset.hop_s, "--hop")
        clip_spec = ClipSpec(parse_duration(clip, "--clip"), hop_s, rate_hz)
        if clip_spec.frame_count < MIN_CLIP_FRAMES:
            raise UserError(
                f"--clip {clip} is under {MIN_CLIP_FRAMES} frames at {rate_hz:g} a second. Choose a longer one."
            )
        frame_counts = self.spectrograms.frame_counts
        raise_if_problems(
            [
                f"{r.description} lasts {frame_counts[r.id] / rate_hz:.2f} s, less than --clip {clip};"
                " choose a shorter --clip or remove the recording"
                for r in self.recordings.values()
                if frame_counts[r.id] < clip_spec.frame_count
            ]
        )
        return clip_spec

    def _make_split(self, benchmark: BenchmarkKey, clip_spec: ClipSpec, fold: int, cv: int | None) -> Split:
        recordings, seed = list(self.recordings_by_person.values()), self.options.seed
        return make_split(
            recordings,
            self._protocol_definition,
            self.spectrograms,
            clip_spec,
            fold=fold,
            seed=seed,
            cv=cv,
            train_share=benchmark.train_share,
            train_recordings=benchmark.train_recordings,
        )

    def _make_benchmark(self, clip_spec: ClipSpec, train_share: float, train_recordings: int | None) -> BenchmarkKey:
        recordings, grid = self.recordings, self.spectrograms.grid
        benchmark = BenchmarkKey(
            split_ids={},
            clip_s=clip_spec.clip_s,
            hop_s=clip_spec.hop_s,
            preprocessing_version=max(map(self.spectrograms.cache.get_preprocessing_version, recordings.values())),
            protocol=self.protocol,
            train_share=train_share,
            simulated=self.dataset.simulated,
            dataset=self.dataset.name,
            data_id=compute_hash([(r.id, r.person, r.options.to_dict()) for r in recordings.values()]),
            leaky=self._protocol_definition.leaky,
            people=tuple(self.recordings_by_person),
            train_recordings=train_recordings,
            where=self.where,
            held_out_column=self.hold_out.column if self.hold_out else None,
            held_out_values=self.hold_out.tested_values if self.hold_out else {},
        )
        stored_benchmarks = {s.key.benchmark.split_ids[s.fold]: s.key.benchmark for s in self.stored_studies}
        split_ids = {}
        for fold in self._folds:
            migrated_id = compute_format_1_split_id(
                benchmark, list(recordings.values()), grid, fold=fold, seed=self.options.seed
            )
            if migrated_id and migrated_id in stored_benchmarks and train_recordings is None:
                split_ids[fold] = migrated_id
                benchmark = replace(benchmark, data_id=stored_benchmarks[migrated_id].data_id)
            else:  # `cv` belongs to the experiment, so the benchmark has the split without it.
                split_ids[fold] = compute_split_id(self._make_split(benchmark, clip_spec, fold, None), recordings, grid)
        return replace(benchmark, split_ids=split_ids)

    def _keep_default_space(self, experiment: ExperimentKey) -> ExperimentKey:
        """An experiment that began with a default space keeps it, though the hardware or the default has changed."""
        for study in self.stored_studies:
            if study.has_default_space and study.fold in experiment.benchmark.split_ids:
                resumed = replace(experiment, space=study.key.space)
                if resumed.select_fold(study.fold).id == study.key.id:
                    return resumed
        return experiment

    def plan_entry(self, entry: ModelEntry, space: Space) -> Iterator[StudyPlan]:
        """Yield a plan for each clip length, number of training recordings and fold."""
        clips = [entry.clip] if entry.clip else self.options.clip
        for clip, train_recordings in product(clips, self.options.train_recordings or [None]):
            yield from self._plan_experiment(entry, space, self._make_clip_spec(clip), train_recordings)

    def _plan_experiment(
        self, entry: ModelEntry, space: Space, clip_spec: ClipSpec, train_recordings: int | None
    ) -> Iterator[StudyPlan]:
        model = get_model(entry.reference)
        benchmark = self._make_benchmark(clip_spec, entry.train_share, train_recordings)
        splits = {fold: self._make_split(benchmark, clip_spec, fold, self.options.cv) for fold in self._folds}
        experiment = ExperimentKey(
            benchmark=benchmark,
            model=model.name,
            model_version=model.version,
            training_version=get_training_version(all(map(_is_balanced, splits.values()))),
            label=entry.label or model.name,
            space=serialize_space(space),
            seed=self.options.seed,
            cv=self.options.cv,
        )
        if entry.has_default_space:
            experiment = self._keep_default_space(experiment)
        recordings, stored_by_key = self.recordings, {study.key.id: study for study in self.stored_studies}
        is_preset = isinstance(entry, FixedEntry) and entry.is_preset
        for fold in self._folds:
            key = experiment.select_fold(fold)
            study = stored_by_key.get(key.id) or Study(id=key.id, key=key, has_default_space=entry.has_default_space)
            is_preselected = is_preset and overlaps_selection_data(recordings.values())
            yield StudyPlan(
                experiment=experiment,
                study=replace(study, key=key, selected_on_test_data=is_preselected),
                model=entry.reference,
                split=splits[fold],
                clip_spec=clip_spec,
                spectrograms=self.spectrograms,
                recordings=recordings,
            )


def _list_window_sizes(entries: Sequence[tuple[ModelEntry, Space]], stored_studies: Sequence[Study]) -> list[int]:
    spaces: list[Mapping[str, Any]] = [serialize_space(space) for _, space in entries]
    if any(entry.has_default_space for entry, _ in entries):
        spaces += [study.key.space for study in stored_studies if study.has_default_space]
    return sorted({size for space in spaces for size in space.get(WINDOW_SIZE, [DEFAULT_WINDOW_SIZE])})


def _deduplicate_plans(plans: Sequence[StudyPlan]) -> list[StudyPlan]:
    """Two entries of a suite may be the same experiment, as where one names the default --clip."""
    plans_by_label: dict[tuple[str, str], StudyPlan] = {}
    for plan in plans:
        key = plan.study.key
        if plans_by_label.setdefault((key.benchmark.id, key.label), plan).study.id != plan.study.id:
            raise UserError(f"Two entries are both called {key.label}. Give each a label of its own.")
    if not plans_by_label:
        raise UserError("No entry takes part at these --targets.")
    return list(plans_by_label.values())


def _has_only_older_preprocessing(benchmark: BenchmarkKey, stored_studies: Sequence[Study]) -> bool:
    stored_benchmarks = (study.key.benchmark for study in stored_studies)
    versions = [stored.preprocessing_version for stored in stored_benchmarks if stored.dataset == benchmark.dataset]
    return bool(versions) and max(versions) < benchmark.preprocessing_version


def _check_train_recordings(plans: Sequence[StudyPlan], progress: Progress) -> None:
    """Refuse a `--train-recordings` that nobody has, and name the people who have fewer."""
    people_by_limit: dict[int, set[str]] = defaultdict(set)
    for plan in plans:
        limit = plan.experiment.benchmark.train_recordings
        if limit is None or plan.experiment.benchmark.train_share < 1:
            continue
        group_keys = {plan.recordings[segment.recording_id].group_key for segment in plan.split.refit}
        counts = Counter(person for person, _, _ in group_keys)
        if max(counts.values()) < limit:
            raise UserError(
                f"--train-recordings {limit} is more than anybody has: the most is {max(counts.values())}, after the"
                " test recordings are held out."
            )
        people_by_limit[limit].update(person for person, count in counts.items() if count < limit)
    for limit, people in people_by_limit.items():
        if people:
            progress.note(f"These people have fewer than --train-recordings {limit}: {format_names(sorted(people))}.")


def _choose_protocol(
    dataset: Dataset, options: RunOptions, progress: Progress
) -> tuple[str, HoldOut | None, list[list[str]]]:
    """Return the protocol's name, the parsed `--hold-out` if there is one, and the cohorts."""
    targets, seed = options.targets, options.seed
    if options.hold_out is None:
        protocol, cohorts = choose_cohorts(
            dataset, protocol=options.protocol, targets=targets, folds=options.folds, seed=seed, progress=progress
        )
        return protocol, None, cohorts
    hold_out = parse_hold_out(dataset, options.hold_out, options.folds if "folds" in options.model_fields_set else None)
    cohorts = choose_hold_out_cohorts(dataset, hold_out, targets=targets, seed=seed, progress=progress)
    return HOLD_OUT_PROTOCOL, hold_out, cohorts


def plan_studies(
    dataset: Dataset,
    options: RunOptions,
    entries: Sequence[tuple[ModelEntry, Space]],
    workspace: Workspace,
    progress: Progress,
) -> list[StudyPlan]:
    """Return a plan for each cohort, entry, swept value and fold. Nothing is stored but the spectrogram cache.

    Args:
        dataset: The recordings.
        options: The command's options.
        entries: Each entry with its resolved search space.
        workspace: Has the studies that may be resumed.
        progress: Receives progress updates and notes.
    """
    if options.where or options.hold_out is not None:  # An unreadable row can be why a condition is missing.
        raise_if_problems(dataset.problems)
    dataset, where = filter_dataset(dataset, options.where)
    protocol, hold_out, cohorts = _choose_protocol(dataset, options, progress)
    recordings_by_person, stored_studies = dataset.group_by_person(), workspace.list_studies()
    recordings = [recording for person in cohorts[-1] for recording in recordings_by_person[person]]
    window_sizes = _list_window_sizes(entries, stored_studies)
    spectrograms = load_spectrograms(recordings, window_sizes, SpectrogramCache(workspace.cache_directory), progress)
    if not spectrograms.has_variable_window and any(WINDOW_SIZE in space for _, space in entries):
        progress.note(f"{WINDOW_SIZE} is not searched: these recordings' spectrograms have a fixed window.")
        entries = [(entry, {n: value for n, value in space.items() if n != WINDOW_SIZE}) for entry, space in entries]
    plans: list[StudyPlan] = []
    for cohort in cohorts:
        planner = _CohortPlanner(
            dataset=dataset,
            options=options,
            protocol=protocol,
            hold_out=hold_out,
            where=where,
            recordings_by_person={person: recordings_by_person[person] for person in cohort},
            spectrograms=spectrograms,
            stored_studies=stored_studies,
        )
        for entry, space in entries:
            if not entry.targets or len(cohort) in entry.targets:
                plans += planner.plan_entry(entry, space)
    plans = _deduplicate_plans(plans)
    _check_train_recordings(plans, progress)
    if _has_only_older_preprocessing(plans[0].experiment.benchmark, stored_studies):
        progress.note(
            "The stored searches of this data read it in an earlier way, so this command starts new ones."
            " CHANGELOG.md says how to resume them instead."
        )
    return plans
