"""One model on 32 logical GPUs, for `make test-cluster`. Ray is real, and a fit only sleeps."""

from contextlib import ExitStack

import numpy as np
import pytest

from gaitbench.runtime.cluster import Cluster
from gaitbench.runtime.resources import Capacity
from gaitbench.runtime.runner import FitRunner
from tests.runtime.fakes import FakeWorker, make_request

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(900)]
GPU_COUNT = 32
TRIAL_RANGE_S = (5, 15)
MEASURED_TRIAL_COUNT = 4 * GPU_COUNT


def test_one_model_keeps_nine_in_ten_gpus_busy():
    rng, records, first_starts = np.random.default_rng(0), [], {}
    with ExitStack() as stack:
        cluster = Cluster("local", stack)
        cluster.capacity = Capacity(cpu_count=GPU_COUNT, gpu_count=GPU_COUNT)
        config = cluster.create_worker(GPU_COUNT, workers_per_fit=1, trials_per_gpu=1).config
        runner = FitRunner(cluster.create_executor("tune", FakeWorker(config, {})))
        stack.callback(runner.executor.shutdown)
        submitted_count, trial_count = 0, 3000
        while len(records) < trial_count:
            while submitted_count < min(trial_count, len(records) + GPU_COUNT):
                submitted_count += 1
                runner.submit(make_request(runner.executor, submitted_count, sleep_s=rng.uniform(*TRIAL_RANGE_S)))
            records += [result.record for _, result in runner.wait()]
            for record in records:
                first_starts.setdefault(record.host, record.started_at)
            if len(first_starts) >= GPU_COUNT:  # All the processes import torch on this machine's few cores.
                trial_count = min(trial_count, submitted_count + MEASURED_TRIAL_COUNT)
    assert len(first_starts) == GPU_COUNT and {record.status for record in records} == {"completed"}
    intervals = np.array([(record.started_at, record.started_at + record.duration_s) for record in records])
    start, end = max(first_starts.values()), intervals[:, 0].max()
    busy_fraction = np.diff(intervals.clip(start, end)).sum() / (GPU_COUNT * (end - start))
    print(f"{busy_fraction:.3f} busy over {end - start:.0f} s, after {start - intervals.min():.0f} s")
    assert busy_fraction >= 0.9
