"""Requests and workers for the tests of the executors."""

import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import ray

from gaitbench.models.custom import ModelSource
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.runtime.worker import Worker
from gaitbench.training import device
from gaitbench.training.fit_record import FitRecord
from gaitbench.training.fit_request import FitRequest, FitResult, SpectrogramSetRef
from gaitbench.training.loop import FitConfig
from tests.support import RATE_HZ, make_spectrogram

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Workers cannot import the tests.
MODEL_SOURCE = """
import os, pathlib, time, torch

class Net(torch.nn.Linear):
    def __init__(self, shape, fault="", marker=""):
        super().__init__(shape.rows, shape.people)
        self.fault, self.marker = fault, marker

    def forward(self, clips):
        if self.fault == "crash once" and not os.path.exists(self.marker):
            pathlib.Path(self.marker).touch()
            os._exit(1)
        if self.fault == "hang":
            time.sleep(1e6)
        return super().forward(clips.mean(1))
"""


def make_request(executor, number, *, kind="trial", name="net.py", time_limit_s=1000, **settings):
    rng = np.random.default_rng(0)
    handles = [executor.put_array(make_spectrogram(person, rng)) for person in range(2)]
    spectrograms = SpectrogramSetRef(handles=handles, labels=[0, 1])
    config = FitConfig(
        model=ModelSource(f"{name}:Net", MODEL_SOURCE),
        settings={"marker": str(Path("crashed").absolute()), "epochs": 2} | settings,
        person_count=2,
        clip_spec=ClipSpec(1, 0.5, RATE_HZ),
        time_limit_s=time_limit_s,
    )
    splits = [(spectrograms, spectrograms)]
    return FitRequest(kind=kind, study_id="study", number=number, config=config, validation_splits=splits)


def make_result(status="completed", **fields):
    return FitResult(record=FitRecord(**{"status": status, "started_at": 0, "duration_s": 0} | fields))


def wait_for_all(runner):
    """Return each request's record by its number, in the order of completion."""
    records = {}
    while not runner.is_idle:
        records |= {request.number: result.record for request, result in runner.wait()}
    return records


@dataclass(frozen=True)
class FakeWorker(Worker):
    """Its GPU is logical. A fit sleeps for `sleep_s`, and its record's `host` is the process ID."""

    def prepare_process(self):
        os.environ.update(self.variables)

    def find_cuda_fault(self):
        return None

    def measure_gpu_memory(self):
        return device.GpuMemory(total_bytes=24 * 2**30, peak_bytes=2**30, context_bytes=2**29)

    def run_request(self, request):
        started_at, settings = time.time(), request.config.settings
        with Path(settings["log"]).open("a") if "log" in settings else open(os.devnull, "w") as log:
            log.write(f"{request.number}\n")
        time.sleep(settings.get("sleep_s", 0.1))
        duration_s = time.time() - started_at
        return make_result(started_at=started_at, duration_s=duration_s, completed_fraction=1, host=str(os.getpid()))
