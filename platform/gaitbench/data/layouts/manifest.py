"""A directory with a manifest, recordings.csv, in any of the CSV dialects that spreadsheets write."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from gaitbench.data.dates import normalize_dates
from gaitbench.data.layouts import list_entries
from gaitbench.data.read_options import ReadOptions
from gaitbench.data.recording import MAX_RECORDINGS, Dataset, Recording, SplitName
from gaitbench.errors import UserError

NAME = "recordings.csv"
SAVE_INSTRUCTIONS = 'Save it as CSV with the encoding UTF-8; in Excel, use Save As with the type "CSV UTF-8".'
MAX_BYTES = 20 * 2**20
MAX_HEADER_ROW, MAX_COLUMNS, MAX_PATH_LENGTH = 50, 16_384, 1024
OPTION_TYPES = {option.name: option.type for option in fields(ReadOptions)}
COLUMNS = {name.replace("_", ""): name for name in ("file", "person", "day", "site", "split", "group", *OPTION_TYPES)}
COLUMNS["config"] = "cfg"
SPLIT_SPELLINGS: dict[str, SplitName] = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_SPELLINGS |= dict.fromkeys(("valid", "val", "validation"), "valid")
BOOLEAN_SPELLINGS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)

Row = tuple[int, list[str]]
"""A line number and its cells."""


def _parse_heading(heading: str) -> str | None:
    """Return the column that `heading` names, if any: `Frame rate (Hz)` is frame_rate_hz."""
    return COLUMNS.get(re.sub(r"[\W_]", "", heading.casefold().replace("m/s", "mps")))


def _parse_header(manifest: Path, headings: list[str]) -> list[str | None]:
    """Return each heading's column, or None for a condition. Without a `day` column, a `date` column is the day."""
    columns = [_parse_heading(heading) for heading in headings]
    if "day" not in columns:
        columns = ["day" if h.casefold() == "date" else column for h, column in zip(headings, columns, strict=True)]
    for column, count in Counter(filter(None, columns)).items():
        if count > 1:
            raise UserError(f"{manifest} has the column {column} twice. Remove one.")
    return columns


def _read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES // 2**20} MB.")
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: the text is not UTF-8. {SAVE_INSTRUCTIONS}") from error


def _iterate_rows(path: Path, text: str, separator: str) -> Iterator[Row]:
    """Yield the rows of `text` that are not empty."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield reader.line_num, [unicodedata.normalize("NFC", cell.strip()) for cell in cells]
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. Check for an unclosed quotation mark.") from error


def _read_table(path: Path) -> tuple[str, list[str], list[Row]]:
    """Return the separator, the headings and the data rows, without comments and repeated headers."""
    text = _read_text(path)
    for separator in ",;\t|":
        rows = _iterate_rows(path, text, separator)
        for _, headings in islice(rows, MAX_HEADER_ROW):
            if len(headings) <= MAX_COLUMNS and {"file", "person"} <= set(map(_parse_heading, headings)):
                data_rows = (row for row in rows if row[1] != headings and not _is_comment(row[1]))
                first_rows = list(islice(data_rows, MAX_RECORDINGS + 1))
                if len(first_rows) > MAX_RECORDINGS:
                    raise UserError(f"{path} has more rows than the limit of {MAX_RECORDINGS:,} recordings.")
                return separator, headings, first_rows
    raise UserError(f"{path} needs a header row with the columns file and person. {SAVE_INSTRUCTIONS}")


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not any(cells[1:])


def _parse_number(name: str, cell: str, separator: str) -> float:
    digits = re.sub(r"[\s']", "", cell)
    ambiguous = re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}", digits)
    if ambiguous and ambiguous[1] != ("," if separator == ";" else "."):
        raise ValueError(f"{name} {cell!r} may be a decimal or have a thousands separator; write it another way")
    if re.fullmatch(r"\d{1,3}([.,])\d{3}(\1\d{3})+", digits):
        digits = re.sub("[.,]", "", digits)
    elif mixed_separators := re.fullmatch(r"\d{1,3}([.,])\d{3}(\1\d{3})*[.,]\d+", digits):  # 1,500.5 or 1.500,5
        digits = digits.replace(mixed_separators[1], "") if digits.count(",") * digits.count(".") else digits
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        raise ValueError(f"{name} {cell!r} is not a number") from None


def _parse_option(name: str, cell: str, separator: str) -> Any:
    option_type = get_args(OPTION_TYPES[name])[0]
    if option_type is str:
        return cell
    if option_type in (int, float):
        number = _parse_number(name, cell, separator)
        if option_type is int and not number.is_integer():
            raise ValueError(f"{name} {cell!r} is not an integer")
        return option_type(number)
    return _parse_choice(
        name, cell, BOOLEAN_SPELLINGS if option_type is bool else {choice: choice for choice in get_args(option_type)}
    )


def _parse_choice(name: str, cell: str, choices: dict[str, Any]) -> Any:
    if cell.casefold() not in choices:
        raise ValueError(f"{name} {cell!r} is not one of {', '.join(dict.fromkeys(map(str, choices.values())))}")
    return choices[cell.casefold()]


def _normalize_file_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _index_directory(directory: Path) -> dict[str, list[Path]]:
    entries_by_name: dict[str, list[Path]] = {}
    for path in list_entries(directory):
        entries_by_name.setdefault(_normalize_file_name(path.name), []).append(path)
    return entries_by_name


def _make_path_resolver(directory: Path) -> Callable[[str], Path]:
    """Return a function that resolves a name as Windows and macOS do: with either slash, in any case or normal form."""
    get_index = cache(_index_directory)

    def resolve_path(name: str) -> Path:
        if len(name) > MAX_PATH_LENGTH:
            raise ValueError(f"a path has {len(name):,} characters, over the limit of {MAX_PATH_LENGTH:,}")
        path = directory
        for part in Path(name.replace("\\", "/")).parts:
            needs_lookup = not (path / part).exists() and path.is_dir()
            matches = get_index(path).get(_normalize_file_name(part), []) if needs_lookup else []
            path = matches[0] if len(matches) == 1 else path / part
        return path

    return resolve_path


def _normalize_days(dataset: Dataset) -> None:
    try:
        dates = normalize_dates(recording.day for recording in dataset.recordings if recording.day)
    except ValueError as error:
        dataset.problems.append(f"{NAME}: {error}")
    else:
        dataset.recordings = [replace(r, day=dates[r.day]) if r.day in dates else r for r in dataset.recordings]


def scan_directory(directory: Path) -> Dataset | None:
    """Return the data set that the manifest in `directory` lists, or None if there is no manifest."""
    manifest = next((path for path in list_entries(directory) if path.name.lower() == NAME), None)
    if manifest is None:
        return None
    separator, headings, rows = _read_table(manifest)
    columns = _parse_header(manifest, headings)
    resolve_path = _make_path_resolver(directory)

    def parse_row(cells: list[str]) -> Recording:
        if any(cells[len(columns) :]):
            raise ValueError(
                f"it has {len(cells)} cells for {len(columns)} columns; quote any that contain {separator!r}"
            )
        labelled_cells = [entry for entry in zip(columns, headings, cells, strict=False) if entry[2]]
        row = {column: cell for column, _, cell in labelled_cells if column}
        if missing := {"file", "person"} - row.keys():
            raise ValueError(f"its {missing.pop()} is empty")
        if "cfg" in row:
            row["cfg"] = str(resolve_path(row["cfg"]))
        options = ReadOptions(
            **{name: _parse_option(name, row[name], separator) for name in OPTION_TYPES if name in row}
        )
        split = _parse_choice("split", row["split"], SPLIT_SPELLINGS) if "split" in row else None
        file = row["file"].replace("\\", "/")
        return Recording(
            file,
            row["person"],
            resolve_path(file),
            day=row.get("day"),
            site=row.get("site"),
            split=split,
            options=options,
            group=row.get("group"),
            conditions={heading: cell for column, heading, cell in labelled_cells if heading and not column},
        )

    dataset = Dataset(directory.name)
    for line, cells in rows:
        try:
            dataset.recordings.append(parse_row(cells))
        except (ValueError, OSError) as error:
            dataset.problems.append(f"{manifest.name}, line {line}: {error}")
    _normalize_days(dataset)
    return dataset
