"""Labels in the names of files and directories, described by a pattern such as `{person}_{day}_*.png`."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path

from gaitbench.data.dates import normalize_dates
from gaitbench.data.layouts import list_files_recursively
from gaitbench.data.layouts.manifest import SPLIT_SPELLINGS
from gaitbench.data.layouts.person_directories import list_same_stem_problems
from gaitbench.data.readers import partition_files
from gaitbench.data.recording import Dataset, Recording
from gaitbench.errors import UserError

MAX_WILDCARD_COUNT = 10


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Translate `pattern` to a regular expression for the end of a relative path.

    `{name}` matches the shortest possible text, and `*` any text. Neither matches a slash.
    """
    tokens = re.split(r"(\{[A-Za-z]\w*\}|\*)", unicodedata.normalize("NFC", pattern).replace("\\", "/"))
    wildcards, literals = tokens[1::2], tokens[::2]
    if "{person}" not in wildcards or len(wildcards) > MAX_WILDCARD_COUNT or re.search("[{}]", "".join(literals)):
        raise UserError(
            f"--name-pattern {pattern!r} must have {{person}}, and at most {MAX_WILDCARD_COUNT} fields and asterisks,"
            " as in '{person}_{day}_*.png'."
        )
    if not all(literals[1:-1]):
        raise UserError(f"--name-pattern {pattern!r} is ambiguous; separate its fields and asterisks by fixed text.")
    expression = re.escape(literals[0])
    for index, (wildcard, literal) in enumerate(zip(wildcards, literals[1:], strict=True)):
        name = wildcard.strip("{}")
        if wildcard == "*":
            expression += "[^/]*"
        elif wildcard in wildcards[:index]:
            expression += f"(?P={name})"
        else:
            expression += f"(?P<{name}>{'|'.join(SPLIT_SPELLINGS) if name == 'split' else '[^/]+?'})"
        expression += re.escape(literal)
    # The optional suffix keeps it out of a field at the end of the pattern.
    return re.compile(rf"(?:^|/){expression}(?:\.[\w-]+)?$", re.IGNORECASE)


def scan_directory(directory: Path, pattern: str) -> Dataset:
    """List the recordings below `directory`. Fields other than person, day, site, split and group are conditions."""
    expression, dataset = compile_pattern(pattern), Dataset(directory.name)
    recording_paths, _ = partition_files(list_files_recursively(directory))
    for path in recording_paths:
        file = path.relative_to(directory).as_posix()
        match = expression.search(unicodedata.normalize("NFC", file))
        if not match:
            dataset.notes.append(f"{file} is left out: it does not match {pattern}")
            continue
        labels = match.groupdict()
        person, day, site, split, group = (labels.pop(name, "") for name in ("person", "day", "site", "split", "group"))
        recording = Recording(file, person, path, day=day or None, site=site or None, group=group or None)
        dataset.recordings.append(replace(recording, split=SPLIT_SPELLINGS.get(split.lower()), conditions=labels))
    if not dataset.recordings:
        example = f", such as {recording_paths[0].relative_to(directory).as_posix()}" if recording_paths else ""
        raise UserError(f"--name-pattern {pattern!r} matches none of the {len(recording_paths)} recordings{example}.")
    try:
        dates = normalize_dates(recording.day for recording in dataset.recordings if recording.day)
    except ValueError as error:
        dataset.problems.append(str(error))
    else:
        dataset.recordings = [replace(r, day=dates.get(r.day or "", r.day)) for r in dataset.recordings]
    dataset.problems += list_same_stem_problems(dataset.recordings)
    return dataset
