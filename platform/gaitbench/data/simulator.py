"""The built-in data set: 106 simulated people, each recorded twice on each of three days."""

from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from gaitbench.data.read_options import NO_OPTIONS, ReadOptions
from gaitbench.data.recording import Dataset, Recording
from gaitbench.hashing import compute_hash
from gaitbench.radar.levels import LevelReference

if TYPE_CHECKING:
    from gaitbench.radar.processing import SlowTimeSignal
    from gaitbench.radar.scene import Room, Scatterers

VERSION = 1
"""Increment it when the simulated signals change, to invalidate caches and studies."""
PERSON_COUNT, DAY_COUNT, WALKS_PER_DAY, ROOM_COUNT = 106, 3, 2, 7
CARRIER_HZ, RATE_HZ, DURATION_S = 5.8e9, 1000.0, 10.0


@dataclass(frozen=True)
class SimulatedWalk:
    person: int
    day: int
    walk: int
    seed: int = 0
    duration_s: float = DURATION_S

    @property
    def room(self) -> int:
        return self.person % ROOM_COUNT

    def simulate_scene(self, rate_hz: float) -> tuple[Scatterers, Room, np.random.Generator]:
        from gaitbench.radar import gait_model, scene

        def create_rng(*identity: int) -> np.random.Generator:
            return np.random.default_rng([self.seed, len(identity), *identity])

        person_gait = gait_model.Gait().sample_variation(create_rng(self.person), gait_model.LOG_STD_BETWEEN_PEOPLE)
        walk_rng = create_rng(self.person, self.day, self.walk)
        gait = person_gait.sample_variation(
            create_rng(self.person, self.day), gait_model.LOG_STD_BETWEEN_DAYS
        ).sample_variation(walk_rng, gait_model.LOG_STD_BETWEEN_WALKS)
        room = scene.Room.sample(create_rng(self.room, 0, 0, 0))
        return scene.simulate_walk(gait, room, walk_rng, self.duration_s, rate_hz), room, walk_rng

    def __call__(self) -> SlowTimeSignal:
        from gaitbench.radar import processing, scene

        return processing.SlowTimeSignal(
            scene.simulate_baseband(*self.simulate_scene(RATE_HZ), CARRIER_HZ)[None], RATE_HZ, CARRIER_HZ
        )

    def to_recording(self) -> Recording:
        person, day = f"s{self.person + 1:03}", f"day{self.day + 1}"
        identity = {"person": self.person, "day": self.day, "walk": self.walk}
        digest = compute_hash("simulated", VERSION, identity | {"seed": self.seed, "duration_s": self.duration_s})
        return Recording(
            f"{person}/{day}-walk{self.walk + 1}", person, self, day, f"room{self.room + 1}", digest=digest
        )


def list_simulated_walks(
    people: int = PERSON_COUNT,
    days: int = DAY_COUNT,
    walks: int = WALKS_PER_DAY,
    seed: int = 0,
    duration_s: float = DURATION_S,
) -> list[SimulatedWalk]:
    return [SimulatedWalk(*indices, seed, duration_s) for indices in product(range(people), range(days), range(walks))]


def build_simulated_dataset(options: ReadOptions = NO_OPTIONS) -> Dataset:
    """List the simulated recordings. Of `options`, only the level reference applies."""
    default_reference: LevelReference | None = "peak" if options.preprocessing_version == 1 else None
    level_options = ReadOptions(level_reference=options.level_reference or default_reference)
    recordings = [replace(walk.to_recording(), options=level_options) for walk in list_simulated_walks()]
    return Dataset("simulated", recordings, simulated=True)
