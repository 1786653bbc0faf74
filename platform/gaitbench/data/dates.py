"""Normalizes the spellings of dates, so that one calendar day is one value of `Recording.day`."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta

YEAR_FIRST = re.compile(
    r"(?<![\d:])((?:19|20)\d\d)[-/._年] ?(\d\d?)[-/._月] ?(\d\d?)(?!\d)"
    r"|^((?:19|20)\d\d) ?(\d\d) ?(\d\d)(?:\d{4}|\d{6})?(?!\d)"
)
YEAR_LAST = re.compile(r"(?<![\d:])(\d\d?)[-/._] ?(\d\d?)[-/._] ?(\d{4}|\d\d)(?!\d)")
CLOCK_TIME = re.compile(r"\d:\d\d")
SPREADSHEET_SERIAL = re.compile(r"([34]\d{4}|5[0-4]\d{3})([.,]\d+)?")
"""A date cell that was saved as a number: days since `SPREADSHEET_EPOCH`, from 1982 to 2050."""
SPREADSHEET_EPOCH = date(1899, 12, 30)
LEAP_YEAR = 2000
REMEDY = "write the dates as YYYY-MM-DD"


def _parse_date(text: str, *, day_first: bool, default_year: int | None = None) -> date | None:
    """Return the date in `text`, or None unless it states the day, the month and, without a default, the year."""
    from dateutil import parser

    # A field that the text omits comes from the default, so it differs between these two results.
    defaults = datetime(default_year or LEAP_YEAR, 1, 1), datetime(default_year or LEAP_YEAR + 4, 12, 31)
    try:
        first, second = (parser.parse(text, default=d, dayfirst=day_first, ignoretz=True).date() for d in defaults)
    except ValueError, OverflowError:
        return None
    return first if first == second else None


def _find_numeric_date(text: str) -> re.Match[str] | None:
    """Return the leftmost match, since the digits of a time can complete another match after the date."""
    matches = filter(None, (YEAR_FIRST.search(text), YEAR_LAST.search(text)))
    return min(matches, key=lambda match: match.start(), default=None)


def _list_readings(text: str, default_year: int | None = None) -> tuple[date, date] | None:
    """Return `text` read day first and month first, or None if it is no date. Raises ValueError if it is invalid."""
    serial, numeric = SPREADSHEET_SERIAL.fullmatch(text), _find_numeric_date(text)
    if serial:
        day_first = month_first = SPREADSHEET_EPOCH + timedelta(days=int(serial[1]))
        return day_first, month_first
    if not numeric:
        may_name_month = any(character.isalpha() for character in text)
        reading = _parse_date(text, day_first=True, default_year=default_year) if may_name_month else None
        return (reading, reading) if reading else None
    date_text = "-".join(filter(None, numeric.groups()))
    first, second = (_parse_date(date_text, day_first=order) for order in (numeric.re is YEAR_LAST, False))
    if first is None or second is None:
        raise ValueError(f"the day {text!r} is not a valid date; {REMEDY}")
    return first, second


def _choose_reading(readings: dict[str, tuple[date, date]]) -> int:
    """Return 0 if the column is day first, and 1 if it is month first. Raises ValueError if that is undetermined."""
    ambiguous = {text: pair for text, pair in readings.items() if pair[0] != pair[1]}
    if not ambiguous:
        return 0
    orders = set()
    for fields in map(_find_numeric_date, readings):
        if fields and fields.re is YEAR_LAST:  # A field above 12 is the day.
            orders |= {index for index in (0, 1) if int(fields[index + 1]) > 12}
    if not orders:  # The same days may also be spelled unambiguously.
        known_dates = {pair[0] for pair in readings.values() if pair[0] == pair[1]}
        orders = {index for index in (0, 1) if all(pair[index] in known_dates for pair in ambiguous.values())}
    if len(orders) != 1:
        text, (day_first, month_first) = next(iter(ambiguous.items()))
        raise ValueError(f"the day {text!r} may be {day_first} or {month_first}; {REMEDY}")
    return orders.pop()


def normalize_dates(cells: Iterable[str]) -> dict[str, str]:
    """Return the ISO date for each of a column's `cells` that spells a date. Free text, such as monday, is omitted.

    Raises:
        ValueError: A date is invalid, or the column does not determine whether its day or its month comes first.
    """
    parsed = {text: _list_readings(text) for text in dict.fromkeys(cells)}
    readings = {text: pair for text, pair in parsed.items() if pair}
    years = {pair[0].year for pair in readings.values()}
    for text in [text for text in parsed if text not in readings]:
        pair = _list_readings(text, default_year=min(years, default=LEAP_YEAR))  # Spreadsheets write 1-Mar.
        if pair and len(years) > 1:
            raise ValueError(f"the day {text!r} has no year; {REMEDY}")
        if pair:
            readings[text] = pair
        elif CLOCK_TIME.search(text):  # As free text, each time would count as another day.
            raise ValueError(f"the day {text!r} has a time, but no date that can be read; {REMEDY}")
    index = _choose_reading(readings)
    return {text: pair[index].strftime("%Y-%m-%d" if years else "%m-%d") for text, pair in readings.items()}
