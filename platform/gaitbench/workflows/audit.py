"""The audit: one configuration, refit on the data as it is and on rearrangements of it."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gaitbench.config.distributions import deserialize_space, get_initial_settings
from gaitbench.data.cohorts import list_unusable_recordings
from gaitbench.data.protocols import PROTOCOLS
from gaitbench.data.recording import Dataset, Recording
from gaitbench.data.splits import make_split
from gaitbench.errors import UserError
from gaitbench.evaluation import audit
from gaitbench.radar.grid import Floats
from gaitbench.search.budget import RAY_OVERHEAD_S
from gaitbench.store.predictions import serialize_predictions
from gaitbench.store.records import AuditRecord
from gaitbench.workflows.context import RunContext
from gaitbench.workflows.planning import StudyPlan
from gaitbench.workflows.refits import Refit, run_refits
from gaitbench.workflows.requests import list_test_clips


def _label_by_site(recordings: list[Recording], rng: np.random.Generator) -> list[Recording]:
    """A third of each site's people are tested, and none of their recordings is trained on."""
    people_by_site = defaultdict(list)
    for person, site in {r.person: r.site for r in recordings if r.site}.items():
        people_by_site[site].append(person)
    tested = {
        name for people in people_by_site.values() for name in rng.permutation(people)[: math.ceil(len(people) / 3)]
    }
    return [
        replace(r, person=r.site, group=r.person, split="test" if r.person in tested else "train")
        for r in recordings
        if r.site
    ]


def _shuffle_labels(plan: StudyPlan, rng: np.random.Generator) -> StudyPlan:
    segments = plan.split.refit
    order = rng.permutation(len(segments))
    shuffled = [segment._replace(person=segments[index].person) for segment, index in zip(segments, order, strict=True)]
    return replace(plan, split=replace(plan.split, refit=shuffled))


def _plan_protocol(main_plan: StudyPlan, protocol: str, recordings: list[Recording]) -> StudyPlan | None:
    """Return `main_plan` with the first fold of another protocol, or None if the recordings do not support it."""
    experiment = main_plan.experiment
    dataset = Dataset(experiment.benchmark.dataset, recordings)
    eligible = [group for group in dataset.group_by_person().values() if PROTOCOLS[protocol].is_eligible(group)]
    if len(eligible) < 2 or list_unusable_recordings(dataset, protocol):
        return None
    split = make_split(
        eligible,
        protocol,
        main_plan.spectrograms,
        main_plan.clip_spec,
        fold=1,
        seed=experiment.seed,
        cv=None,
        train_share=1,
    )
    benchmark = replace(experiment.benchmark, protocol=protocol)
    return replace(main_plan, split=split, experiment=replace(experiment, benchmark=benchmark))


def _plan_checks(main_plan: StudyPlan) -> dict[str, StudyPlan]:
    recordings, rng = list(main_plan.recordings.values()), np.random.default_rng(main_plan.experiment.seed)
    plans = {
        audit.HELD_OUT: main_plan,
        audit.SHUFFLED_CLIPS: _plan_protocol(main_plan, "shuffled-clips", recordings),
        audit.SHUFFLED_LABELS: _shuffle_labels(main_plan, rng),
        audit.NO_MOTION: replace(main_plan, is_motion_removed=True),
        audit.SITE: _plan_protocol(main_plan, "given", _label_by_site(recordings, rng)),
    }
    if main_plan.experiment.benchmark.protocol != "held-out-day":
        plans[audit.HELD_OUT_DAY] = _plan_protocol(main_plan, "held-out-day", recordings)
    return {name: plan for name, plan in plans.items() if plan}


def _fit_checks(context: RunContext, plans: Mapping[str, StudyPlan]) -> dict[str, Floats]:
    """Return each check's log-probabilities [test clips, classes]."""
    budget_s, time_limit_s = context.options.budget_s, math.inf
    runner = context.get_runner("train", len(plans))
    if budget_s:
        round_count = math.ceil(len(plans) / context.slot_count)
        time_limit_s = max(1.0, budget_s - context.get_elapsed_s() - RAY_OVERHEAD_S) / round_count
    settings = get_initial_settings(deserialize_space(context.plans[0].experiment.space))
    refits = [Refit(name=name, plan=plan, settings=settings, time_limit_s=time_limit_s) for name, plan in plans.items()]
    results = run_refits(runner, refits, "Audit", context.progress)
    return {refit.name: result.test_scores.log_probabilities for refit, result in results if result.test_scores}


def run_audit(context: RunContext) -> AuditRecord:
    """Audit the one study of `context`, and store the result for the report."""
    main_plan = context.plans[0]
    protocol, recordings = main_plan.experiment.benchmark.protocol, main_plan.recordings
    if len(context.plans) > 1 or protocol in ("shuffled-clips", "open-set"):
        raise UserError(
            "An audit takes one --targets count, one fold, no sweep, and a --protocol that holds recordings out."
        )
    plans, predictions, files = _plan_checks(main_plan), {}, {}
    for name, log_probabilities in _fit_checks(context, plans).items():
        clips, classes = list_test_clips(plans[name]), plans[name].split.tested_people
        clip_recordings = [recordings[clip.recording_id] for clip in clips]
        files[name] = serialize_predictions(clips, classes, log_probabilities, fold=main_plan.study.fold, repeat=0)
        predictions[name] = audit.AuditPredictions(
            log_probabilities=log_probabilities,
            labels=np.searchsorted(classes, [clip.person for clip in clips]),
            recording_ids=np.array([clip.recording_id for clip in clips]),
            group_ids=np.array([f"{r.person}/{r.group or r.id}" for r in clip_recordings]),
            people=np.array([recording.person for recording in clip_recordings]),
        )
    sites_by_person = defaultdict(set)
    for recording in recordings.values():
        sites_by_person[recording.person].add(recording.site or "")
    has_several_sites = len(set.union(*sites_by_person.values())) > 1
    held_out = predictions[audit.HELD_OUT]
    clip_sites = [recordings[recording_id].site or "" for recording_id in held_out.recording_ids]
    same_site = audit.restrict_to_sites(held_out, main_plan.split.tested_people, sites_by_person, clip_sites)
    if has_several_sites and len(same_site.labels):
        predictions[audit.SAME_SITE] = same_site
    checks = {
        name: audit.compute_check(name, predictions[name]) for name in audit.CHECK_DESCRIPTIONS if name in predictions
    }
    passed, verdict = audit.compute_verdict(
        checks,
        has_site_per_person=has_several_sites and audit.SAME_SITE not in checks,
        holds_out_day=protocol == "held-out-day",
    )
    record = AuditRecord(
        created_at_ns=time.time_ns(),
        experiment_id=main_plan.experiment.id,
        title=main_plan.study.title,
        model=main_plan.experiment.model,
        checks=tuple(checks.values()),
        passed=passed,
        verdict=tuple(verdict),
        test_set_ids=tuple(sorted({plan.test_set_id for plan in plans.values()})),
    )
    context.workspace.save_audit(record, files)
    context.trigger_sync()
    return record
