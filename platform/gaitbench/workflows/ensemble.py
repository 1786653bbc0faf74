"""Adds the row `ensemble` to a search. It is built from its members' stored results, so it trains nothing."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gaitbench.config.search_space import WINDOW_SIZE
from gaitbench.data.cache import DEFAULT_WINDOW_SIZE
from gaitbench.hashing import compute_hash
from gaitbench.models.custom import ModelSource
from gaitbench.models.whitened_cosine import LOGITS_PER_COSINE
from gaitbench.progress import Progress
from gaitbench.radar.grid import Floats
from gaitbench.store import member_scores
from gaitbench.store.keys import ExperimentKey
from gaitbench.store.predictions import PROBABILITY_PREFIX, SIMILARITY_PREFIX, read_table, serialize_predictions
from gaitbench.store.records import Settings, Study, TestResult, Trial, select_current_results
from gaitbench.store.workspace import Workspace
from gaitbench.training.bundle import SOURCE_FILE, Bundle, load_bundle
from gaitbench.training.calibration import CalibrationEntry
from gaitbench.training.calibration_fitting import fit_calibration
from gaitbench.training.ensemble import EnsembleClassifier, MemberWeight, fit_member_weights, sum_log_probabilities
from gaitbench.training.fit_record import ENSEMBLE_MODEL, OBJECTIVE, CurvePoint, FitRecord, ValidationScores
from gaitbench.training.loop import STAGE_COUNT
from gaitbench.training.metrics import compute_balanced_f1, compute_log
from gaitbench.training.validation import compute_clip_metrics
from gaitbench.workflows.planning import StudyPlan
from gaitbench.workflows.requests import list_test_clips

ENSEMBLE_VERSION = "1"
"""Increment it when the same members would give another ensemble."""


@dataclass(frozen=True, kw_only=True)
class _Candidate:
    plan: StudyPlan
    results: dict[int, TestResult]
    """By repeat."""
    scores: ValidationScores

    @property
    def label(self) -> str:
        return self.plan.experiment.label

    @property
    def window_size(self) -> int:
        return int(self.results[0].settings.get(WINDOW_SIZE, DEFAULT_WINDOW_SIZE))


@dataclass(frozen=True, kw_only=True)
class _Selection:
    members: list[_Candidate]
    weights: list[MemberWeight]
    metrics: dict[str, float]

    @property
    def settings(self) -> Settings:
        settings: Settings = {WINDOW_SIZE: self.members[0].window_size}
        for member, weight in zip(self.members, self.weights, strict=True):
            settings[f"{member.label} weight"] = round(weight.share, 3)
            settings[f"{member.label} trial"] = member.results[0].trial_number
        return settings


def _select_members(candidates: Sequence[_Candidate]) -> _Selection:
    """A bundle reads a recording with one STFT window, so the best ensemble is chosen among those of each window."""
    selections = []
    for window_size in sorted({candidate.window_size for candidate in candidates}):
        by_label = {candidate.label: candidate for candidate in candidates if candidate.window_size == window_size}
        labels = next(iter(by_label.values())).scores.labels
        weights = fit_member_weights({name: c.scores.log_probabilities for name, c in by_label.items()}, labels)
        members = [by_label[name] for name in weights]
        logits = sum_log_probabilities([member.scores.log_probabilities for member in members], list(weights.values()))
        metrics = compute_clip_metrics(ValidationScores(special.log_softmax(logits, axis=1), labels))
        metrics["valid_clip_f1"] = compute_balanced_f1(labels, logits.argmax(1), logits.shape[1])
        selections.append(_Selection(members=members, weights=list(weights.values()), metrics=metrics))
    return max(selections, key=lambda selection: (selection.metrics[OBJECTIVE], -selection.metrics["valid_loss"]))


def _average_similarities(similarities: Sequence[Floats], weights: Sequence[MemberWeight]) -> Floats:
    return np.average(similarities, axis=0, weights=[weight.share for weight in weights]).astype(np.float32)


def _calibrate_ensemble(workspace: Workspace, selection: _Selection, repeat: int) -> list[CalibrationEntry]:
    """Every member's calibration fits held out the same people and scored the same clips, so their scores add up."""
    probes_by_member = [member_scores.read_probes(workspace, member.results[repeat]) for member in selection.members]
    if not all(probes_by_member):
        return []
    probes = []
    for parts in zip(*probes_by_member, strict=True):
        scores = [part.log_probabilities for part in parts if part.log_probabilities is not None]
        logits = sum_log_probabilities(scores, selection.weights) if scores else None
        similarities = _average_similarities([part.similarities for part in parts], selection.weights)
        probes.append(replace(parts[0], similarities=similarities, log_probabilities=logits))
    return fit_calibration(probes, "cosine")


def _load_member_bundle(workspace: Workspace, member: _Candidate, repeat: int) -> Bundle:
    directory, model = workspace.get_bundle_directory(member.results[repeat]), member.plan.model
    # The command has already run this code. Any other code in the workspace stays untrusted.
    is_own_code = isinstance(model, ModelSource) and (directory / SOURCE_FILE).read_bytes() == model.code.encode()
    return load_bundle(directory, trust_code=is_own_code)


def _build_bundle(workspace: Workspace, selection: _Selection, repeat: int) -> Bundle:
    bundles = [_load_member_bundle(workspace, member, repeat) for member in selection.members]
    classifiers, metadata = [bundle.classifier for bundle in bundles], bundles[0].metadata
    classifier = EnsembleClassifier.combine(
        classifiers, selection.weights, selection.settings, len(metadata.grid.velocity_mps)
    )
    classifier = replace(classifier, by_gallery=bool(selection.members[0].plan.split.enrollment))
    return Bundle(classifier, metadata, _calibrate_ensemble(workspace, selection, repeat))


def _combine_predictions(workspace: Workspace, selection: _Selection, repeat: int) -> bytes:
    plan = selection.members[0].plan
    tables = [read_table(workspace.get_predictions_path(member.results[repeat])) for member in selection.members]

    def read_scores(prefix: str) -> list[Floats]:
        columns = [prefix + person for person in plan.split.tested_people]
        return [np.stack([table.get_column(name).to_numpy() for name in columns], axis=1) for table in tables]

    similarities = None
    if plan.split.enrollment:
        similarities = _average_similarities(read_scores(SIMILARITY_PREFIX), selection.weights)
        logits = LOGITS_PER_COSINE * similarities
    else:
        logits = sum_log_probabilities(list(map(compute_log, read_scores(PROBABILITY_PREFIX))), selection.weights)
    return serialize_predictions(
        list_test_clips(plan),
        plan.split.tested_people,
        special.log_softmax(logits, axis=1),
        similarities=similarities,
        fold=plan.study.fold,
        repeat=repeat,
    )


def _sum_fits(fits: Sequence[FitRecord]) -> FitRecord:
    return replace(
        max(fits, key=lambda fit: fit.started_at),
        duration_s=sum(fit.duration_s for fit in fits),
        curve=(),
        completed_fraction=min(fit.completed_fraction for fit in fits),
        parameter_count=sum(fit.parameter_count for fit in fits),
    )


def _save_trial(workspace: Workspace, study: Study, selection: _Selection) -> Trial:
    """Return the trial that records `selection`, after storing it if it is new. It costs its members' searches."""
    trials = workspace.list_trials(study)
    if trials and trials[-1].settings == selection.settings:
        return trials[-1]
    search_s = sum(t.fit.duration_s for member in selection.members for t in workspace.list_trials(member.plan.study))
    fit = replace(
        _sum_fits([member.results[0].fit for member in selection.members]),
        started_at=time.time(),
        duration_s=search_s,
        curve=(CurvePoint(stage=STAGE_COUNT, elapsed_s=search_s, metrics=selection.metrics),),
    )
    trial = Trial(number=len(trials) + 1, settings=selection.settings, proposed_by="start", fit=fit)
    workspace.save_trial(study, trial)
    return trial


def _save_fold(workspace: Workspace, study: Study, selection: _Selection, stored: Sequence[TestResult]) -> None:
    workspace.save_study(study)
    trial = _save_trial(workspace, study, selection)
    current = select_current_results([result for result in stored if result.study_id == study.id])
    for repeat in sorted(set.intersection(*(set(member.results) for member in selection.members))):
        parts, previous = [member.results[repeat] for member in selection.members], current.get(repeat)
        if previous and previous.trial_number == trial.number and previous.number > max(p.number for p in parts):
            continue
        result = replace(
            parts[0],
            number=workspace.get_next_test_number(),
            study_id=study.id,
            trial_number=trial.number,
            settings=trial.settings,
            budget_s=None,
            fit=_sum_fits([part.fit for part in parts]),
            latency_ms=sum(part.latency_ms for part in parts),
            is_pretrained=any(part.is_pretrained for part in parts),
        )
        bundle_files = _build_bundle(workspace, selection, repeat).serialize()
        workspace.save_test_result(result, _combine_predictions(workspace, selection, repeat), bundle_files, None)


def _make_experiment(plans: Sequence[StudyPlan]) -> ExperimentKey:
    """The key names the candidates apart from their folds, so that a fold's study is reused when folds are added."""
    identities = {compute_hash(plan.experiment.to_dict() | {"benchmark": None}) for plan in plans}
    labels = sorted({plan.experiment.label for plan in plans})
    return replace(
        plans[0].experiment,
        model=ENSEMBLE_MODEL,
        model_version=ENSEMBLE_VERSION,
        label=ENSEMBLE_MODEL,
        space={"candidates": [f"{', '.join(labels)} ({compute_hash(sorted(identities))})"]},
    )


def add_ensembles(workspace: Workspace, plans: Sequence[StudyPlan], progress: Progress) -> list[Study]:
    """Complete the ensemble of each benchmark in `plans` that has two or more models, and return their studies."""
    stored, studies = workspace.list_test_results(), []
    plans_by_benchmark = defaultdict(list)
    for plan in plans:
        plans_by_benchmark[plan.experiment.benchmark.id].append(plan)
    for benchmark_plans in plans_by_benchmark.values():
        if len({plan.experiment.id for plan in benchmark_plans}) < 2:
            continue
        experiment = _make_experiment(benchmark_plans)
        candidates: dict[int, list[_Candidate]] = {fold: [] for fold in experiment.benchmark.folds}
        for plan in benchmark_plans:
            results = select_current_results([result for result in stored if result.study_id == plan.study.id])
            if 0 in results and (
                scores := member_scores.read_validation_scores(workspace, plan.study, results[0].trial_number)
            ):
                candidates[plan.study.fold].append(_Candidate(plan=plan, results=results, scores=scores))
        if min(map(len, candidates.values())) < 2:
            progress.note("There is no ensemble, because fewer than two models have stored validation scores.")
            continue
        workspace.save_experiment(experiment)
        for fold, fold_candidates in candidates.items():
            key = experiment.select_fold(fold)
            studies.append(Study(id=key.id, key=key, has_default_space=False))
            _save_fold(workspace, studies[-1], _select_members(fold_candidates), stored)
    return studies
