"""A column of dates, in whichever spelling a tracker or a spreadsheet gave it."""

import re
import warnings
from collections.abc import Sequence
from datetime import datetime

import pandas as pd

from lightning_dupq.errors import DupqError

_NO_DATE = {"", "null", "none", "nan", "nat", "n/a", "na", "-"}
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2\d{2,4}\b")
_ZONE_NAME = re.compile(r"(?<=[\dM]) (?![AP]M$)[A-Z]{3,4}$")  # Bugzilla's PST is no fixed offset
_HAS_YEAR = re.compile(r"\d{4}|\w+[./ -]\w+[./, -]+\d\d")
# (lowest, highest, unit, origin): spreadsheet days, then Unix seconds and milliseconds
_COUNTS = [(2e4, 8e4, "D", "1899-12-30"), (1e8, 5e9, "s", "unix"), (1e11, 5e12, "ms", "unix")]
_FIX = "Spell it like 2024-12-31, or give the format, as in --date-format %d/%m/%Y."


def parse_dates(
    values: Sequence[str], places: Sequence[str], date_format: str | None = None
) -> list[datetime | None]:
    """Naive UTC dates. The whole column settles whether 01/02/2024 is in January or February."""
    column = pd.Series([None if v.lower() in _NO_DATE else v for v in values], dtype=object)
    column = column.dropna()
    dates: list[datetime | None] = [None] * len(values)
    if column.empty:
        return dates
    parsed = _parse(column, date_format) if date_format else _infer(column, places)
    for row, date in parsed.items():
        if pd.isna(date):
            raise DupqError(f"{places[row]}: cannot read the date {values[row][:60]!r}. {_FIX}")
        dates[row] = date.tz_localize(None).to_pydatetime(warn=False)
    return dates


def _parse(column: pd.Series, date_format: str, day_first: bool = False) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):
        try:
            return pd.to_datetime(
                column, format=date_format, dayfirst=day_first, utc=True, errors="coerce"
            )
        except ValueError as error:
            raise DupqError(f"Cannot use the date format {date_format!r}. {_FIX}") from error


def _infer(column: pd.Series, places: Sequence[str]) -> pd.Series:
    numbers = pd.to_numeric(column.str.replace(",", "."), errors="coerce")
    for lowest, highest, unit, origin in _COUNTS:
        if numbers.between(lowest, highest).all():
            return pd.to_datetime(numbers, unit=unit, origin=origin, utc=True).dt.round("s")
    iso = _parse(column, "ISO8601").dropna()
    rest = column.drop(iso.index).str[:80].str.replace(_ZONE_NAME, "", regex=True)
    rest = rest.str.replace(r"(?:GMT|UTC)(?=[+-])| \(.*\)$", "", regex=True)  # JavaScript's
    rest = rest.where(rest.str.contains(_HAS_YEAR), "")  # "10:30" would be read as today
    year_last = rest.str.match(_DAY_AND_MONTH)
    parts = [
        iso,
        _parse(rest[~year_last], "mixed"),
        _parse(rest[year_last], "mixed", _is_day_first(rest[year_last], places)),
    ]
    return pd.concat([part for part in parts if not part.empty]).sort_index()


def _is_day_first(column: pd.Series, places: Sequence[str]) -> bool:
    evidence: dict[bool, int] = {}
    ambiguous = None
    for row, (first, mark, second) in column.str.extract(_DAY_AND_MONTH).iterrows():
        if int(first) > 12 or int(second) > 12 or mark == ".":  # nobody writes month.day.year
            evidence.setdefault(int(second) <= 12, row)
        elif int(first) != int(second) and ambiguous is None:
            ambiguous = row
    if len(evidence) == 2:
        row, other = evidence[True], evidence[False]
        raise DupqError(
            f"{places[row]}: the date {column[row]!r} has the day first, but {column[other]!r} "
            f"has the month first. {_FIX}"
        )
    if not evidence and ambiguous is not None:
        raise DupqError(
            f"{places[ambiguous]}: the date {column[ambiguous]!r} is ambiguous: it could have the "
            f"day or the month first. {_FIX}"
        )
    if True in evidence and re.match(r"\d\d-\d\d-\d\d\b", column[row := evidence[True]]):
        raise DupqError(
            f"{places[row]}: the date {column[row]!r} is ambiguous: it could have the day or the "
            f"year first. {_FIX}"
        )
    return True in evidence
