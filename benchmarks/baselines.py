"""The searches that gaitbench is compared with, each as its library's documentation has it.

python -m benchmarks.baselines SIDE SEED DIRECTORY
"""

import json
import math
import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import plain_trial
from gaitbench.parallel import count_cpus

TRIALS, GRACE_EPOCHS = 1000, 5


def _generate_scores(settings: dict[str, Any], directory: Path) -> Iterator[float]:
    """Also leaves each score in a file that time_to_accuracy polls."""
    for accuracy in plain_trial.train_epochs(settings, directory / "walks.pt"):
        with (directory / "scores.txt").open("a") as file:
            file.write(f"{accuracy}\n")
        yield accuracy


def _run_function_trial(settings: dict[str, Any], directory: Path) -> None:
    from ray import tune

    for accuracy in _generate_scores(settings, directory):
        tune.report({"accuracy": accuracy})


def _run_train_worker(settings: dict[str, Any], directory: Path) -> None:
    from ray import train

    for accuracy in _generate_scores(settings, directory):
        train.report({"accuracy": accuracy})


def _run_trainer_trial(settings: dict[str, Any], directory: Path) -> None:
    from ray import train, tune
    from ray.train.torch import TorchTrainer
    from ray.tune.integration.ray_train import TuneReportCallback

    name, worker = tune.get_context().get_trial_id(), partial(_run_train_worker, directory=directory)
    run_config = train.RunConfig(name=name, storage_path=str(directory / "train"), callbacks=[TuneReportCallback()])
    TorchTrainer(lambda config: worker(config), train_loop_config=settings, run_config=run_config).fit()


def run_ray_tune(space: dict[str, Any], start: dict[str, Any], seed: int, directory: Path, tuned: bool) -> None:
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.hyperopt import HyperOptSearch

    from gaitbench.runtime.cluster import Cluster

    def make_domain(distribution: Any) -> Any:
        if isinstance(distribution, list):
            return tune.choice(distribution)
        if type(distribution["low"]) is int:
            return tune.choice(list(range(distribution["low"], distribution["high"] + 1)))
        return (tune.loguniform if distribution["log"] else tune.uniform)(distribution["low"], distribution["high"])

    trial = tune.with_parameters(_run_function_trial if tuned else _run_trainer_trial, directory=directory)
    tune_config = tune.TuneConfig(
        metric="accuracy",
        mode="max",
        search_alg=HyperOptSearch(points_to_evaluate=[start], random_state_seed=seed),
        scheduler=ASHAScheduler(max_t=math.ceil(space["epochs"]["high"]), grace_period=GRACE_EPOCHS),
        num_samples=TRIALS,
        max_concurrent_trials=count_cpus(),
        reuse_actors=tuned,
    )
    log = MLflowLoggerCallback(f"sqlite:///{directory}/mlflow.db", experiment_name="baseline")
    with ExitStack() as stack:
        Cluster(None, stack).start()  # Keeps Ray on loopback, and leaves out its dashboard.
        tune.Tuner(
            # A trial that only starts a trainer must leave its core to the trainer's worker.
            tune.with_resources(trial, {"cpu": 1} if tuned else {"cpu": 0, "memory": 2**20}),
            param_space={name: make_domain(distribution) for name, distribution in space.items()},
            tune_config=tune_config,
            run_config=tune.RunConfig(storage_path=str(directory / "tune"), callbacks=[log]),
        ).fit()


def _open_optuna_study(space: dict[str, Any], seed: int, directory: Path) -> Any:
    import optuna

    return optuna.create_study(
        study_name="baseline",
        storage=optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(directory / "journal"))),
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.HyperbandPruner(GRACE_EPOCHS, math.ceil(space["epochs"]["high"])),
        direction="maximize",
        load_if_exists=True,
    )


def _run_optuna_worker(space: dict[str, Any], seed: int, directory: Path) -> None:
    import optuna

    def evaluate_trial(trial: optuna.Trial) -> float:
        def suggest_value(name: str, distribution: Any) -> Any:
            if isinstance(distribution, list):
                return trial.suggest_categorical(name, distribution)
            draw = trial.suggest_int if type(distribution["low"]) is int else trial.suggest_float
            return draw(name, distribution["low"], distribution["high"], log=distribution["log"])

        for epoch, accuracy in enumerate(
            _generate_scores({name: suggest_value(name, a) for name, a in space.items()}, directory), 1
        ):
            trial.report(accuracy, epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
        return accuracy

    _open_optuna_study(space, seed, directory).optimize(evaluate_trial, TRIALS)


def run_optuna(space: dict[str, Any], start: dict[str, Any], seed: int, directory: Path) -> None:
    _open_optuna_study(space, seed, directory).enqueue_trial(start)
    with multiprocessing.get_context("fork").Pool(count_cpus()) as pool:
        pool.starmap(_run_optuna_worker, [(space, seed * count_cpus() + i, directory) for i in range(count_cpus())])


SIDES = {
    "stock-ray": partial(run_ray_tune, tuned=False),
    "tuned-ray": partial(run_ray_tune, tuned=True),
    "optuna": run_optuna,
}

if __name__ == "__main__":
    side, seed, directory = sys.argv[1:]
    SIDES[side](*json.loads(Path(directory, "space.json").read_text()), int(seed), Path(directory))
