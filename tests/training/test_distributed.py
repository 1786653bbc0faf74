"""Training with two DDP processes matches training with one process."""

import numpy as np
import torch
from torch import distributed as dist
from torch import multiprocessing

from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.training.clips import SpectrogramSet
from gaitbench.training.loop import FitConfig, fit_model
from tests.support import RATE_HZ, make_spectrogram

SETTINGS = {"dropout": 0, "optimizer": "sgd", "learning_rate": 0.1, "batch_size": 7, "epochs": 0.7, "noise": 0.1}


def train_and_predict():
    """Train for three steps with an odd batch size, and score 27 clips.

    Returns:
        The results that must not depend on the world size, and the number of clips that this process scored.
    """
    rng = np.random.default_rng(0)
    training_set, test_set = (
        SpectrogramSet([make_spectrogram(person_index, rng) for person_index in range(3)], np.arange(3))
        for _ in range(2)
    )
    config = FitConfig("cnn2d", SETTINGS | {"schedule": "constant"}, 3, ClipSpec(1, 0.5, RATE_HZ))
    *_, report = fit_model(config, training_set, test_set)
    batch_sizes = []
    report.classifier.network.register_forward_hook(lambda _, inputs, __: batch_sizes.append(len(inputs[0])))
    probabilities = torch.tensor(report.classifier.predict(test_set.spectrograms))
    return (report.classifier.network.state_dict(), report.metrics, probabilities), sum(batch_sizes)


def run_worker(rank, output_directory):
    dist.init_process_group("gloo", f"file://{output_directory}/rendezvous", world_size=2, rank=rank)
    torch.save(train_and_predict(), f"{output_directory}/{rank}.pt")


def test_two_workers_match_one_worker_and_score_each_clip_once(tmp_path, monkeypatch):
    for name, value in {"GAITBENCH_PRECISION": "fp32", "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}.items():
        monkeypatch.setenv(name, value)
    multiprocessing.spawn(run_worker, (tmp_path,), nprocs=2)
    expected_results, total_clip_count = train_and_predict()
    assert total_clip_count == 27
    for rank, expected_clip_count in enumerate((14, 13)):
        results, clip_count = torch.load(tmp_path / f"{rank}.pt")
        torch.testing.assert_close(results, expected_results, atol=1e-5, rtol=1e-4)
        assert clip_count == expected_clip_count
