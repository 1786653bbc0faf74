"""The directories of Glasgow's "Radar signatures of human activities", of which the walks are used."""

import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gaitbench.data.layouts import list_entries, list_subdirectories
from gaitbench.data.recording import Dataset, Recording

CAMPAIGN_PATTERN = re.compile(r"(\d) .*Dataset", re.IGNORECASE)
# The first digit is the activity, and takes precedence where the A code disagrees.
WALK_PATTERN = re.compile(r"1P(\d+)A\d+R(\d+)\.dat", re.IGNORECASE)
# P53 has three other walks, P54 lacks a first, and this file's bandwidth is P54's.
PERSON_NUMBER_OVERRIDES = {(1, "1P53A1R01.dat"): 54}


class Walk(NamedTuple):
    campaign: int
    number: int
    repetition: int

    @property
    def person(self) -> str:
        """Campaigns reuse numbers, so the ID includes the campaign."""
        return f"c{self.campaign}-p{self.number:02}"


def parse_walk_path(name: str) -> Walk | None:
    """Parse the archive path `name`. Return None if it is not a walk."""
    path = PurePosixPath(name)
    campaign, walk = CAMPAIGN_PATTERN.fullmatch(path.parent.name), WALK_PATTERN.fullmatch(path.name)
    if not campaign or not walk:
        return None
    return Walk(
        int(campaign[1]), PERSON_NUMBER_OVERRIDES.get((int(campaign[1]), path.name), int(walk[1])), int(walk[2])
    )


def scan_directory(directory: Path) -> Dataset | None:
    for root in (directory, *list_subdirectories(directory)):  # Extraction often adds a top-level directory.
        campaigns = [campaign for campaign in list_subdirectories(root) if CAMPAIGN_PATTERN.fullmatch(campaign.name)]
        files = {f"{campaign.name}/{path.name}": path for campaign in campaigns for path in list_entries(campaign)}
        walks = sorted((walk, name) for name in files if (walk := parse_walk_path(name)))
        if walks:
            recordings = [
                Recording(name, walk.person, files[name], site=f"campaign{walk.campaign}") for walk, name in walks
            ]
            duplicate_names = [
                name for name, path in files.items() if path.name.upper().startswith("1P") and not parse_walk_path(name)
            ]
            return Dataset(
                "glasgow",
                recordings,
                notes=[f"{name} is left out: it is named like a copy" for name in duplicate_names],
            )
    return None
