"""Files, replies and output as tables in DuckDB."""

import csv
import glob
import shutil
from pathlib import Path

import numpy as np

from monitor.errors import DataError
from monitor.plan.source import column_key
from monitor.sources.databases import literal
from monitor.sources.delimited import find_header, read_delimited
from monitor.sources.duck import DuckDB
from monitor.sources.formats import decode
from monitor.sources.numbers import MISSING, read_numbers
from monitor.sources.reduction import IrregularFileError, Relation
from monitor.sources.rows import Rows, label

_WHOLE = r"-?(0|[1-9]\d{0,17})"
_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"
# The type of a column whose every value fits the pattern. Ids with a leading 0 or many digits stay text.
_TYPES = {
    "BIGINT": _WHOLE,
    "DOUBLE": rf"{_WHOLE}|-?(0|[1-9]\d*)?\.\d+([eE][+-]?\d+)?|{_WHOLE}[eE][+-]\d+",
    "BOOLEAN": "(?i)true|false",
    "DATE": _DAY,
    "TIMESTAMP": f"{_DAY}({_CLOCK})?",
    "TIMESTAMPTZ": rf"{_DAY}({_CLOCK}(Z|[+-]\d\d(:?\d\d)?)?)?",
}


def file_as_text(session: DuckDB, path: Path, head: bytes, wanted: frozenset[str]) -> Relation:
    """A large delimited file, read where it lies. `head` is its first lines."""
    text, encoding = decode(head, session.origin)
    try:
        sample = read_delimited(text, session.origin, wanted)
    except DataError as error:  # perhaps only because the head ends inside a value
        raise IrregularFileError(str(error)) from None
    if encoding != "utf_8" or glob.escape(str(path)) != str(path):
        path = _copied(path, encoding, session.scratch)
    header = find_header(text, wanted)
    return _relation(session, path, sample, header.delimiter, header.row + 1)


def _copied(path: Path, encoding: str, folder: Path) -> Path:
    copy = folder / "data.csv"
    try:
        with path.open(encoding=encoding) as original, copy.open("w", encoding="utf-8") as target:
            shutil.copyfileobj(original, target)
    except UnicodeError as error:
        raise IrregularFileError(str(error)) from None
    return copy


def rows_as_text(session: DuckDB, rows: Rows) -> Relation:
    path = session.scratch / "data.csv"
    columns = [[_text(cell) for cell in column] for column in rows.columns]
    with path.open("w", encoding="utf-8", newline="", errors="replace") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([rows.names, *zip(*columns)])
    sample = Rows(rows.origin, rows.names, [column[:5_000] for column in columns], delimiter=rows.delimiter)
    return _relation(session, path, sample, ",", 1)


def _text(cell: object) -> str:
    return cell if isinstance(cell, str) else label(cell)


def _relation(session: DuckDB, path: Path, sample: Rows, delimiter: str, skip: int) -> Relation:
    names = [f"c{column}" for column in range(len(sample.names))]
    types = ", ".join(f"{name}: 'VARCHAR'" for name in names)
    sql = (
        f"SELECT * FROM read_csv({literal(path)}, auto_detect = false, header = false, skip = {skip}, "
        f"""delim = {literal(delimiter)}, quote = '"', escape = '"', columns = {{{types}}}, """
        f"compression = 'none', hive_partitioning = false) "
        f"WHERE COALESCE({', '.join(names)}) IS NOT NULL"
    )
    return Relation(session, sql, sample, names, first_row=skip + 1)


def define_data(session: DuckDB, text: Relation, decimal: str | None) -> None:
    """Make the view `data` for a query. Types come from every row, so that none is rounded or lost."""
    sample, query = text.sample, column_key(session.origin.location.query or "")
    blanks = ", ".join(map(literal, sorted(MISSING)))
    values, tests = {}, []
    for column, name in enumerate(text.columns):
        value = f"CASE WHEN lower(trim({name})) NOT IN ({blanks}) THEN {_plain(sample, column, name, decimal)} END"
        if "*" in query.replace("(*)", "") or column_key(sample.names[column]) in query:
            values[column] = value
    for value in values.values():
        tests += [f"bool_and(regexp_full_match({value}, {literal(pattern)}))" for pattern in _TYPES.values()]
    fits = iter(
        session.fetch(f"SELECT {', '.join([*tests, '1'])} FROM {text.table} HAVING count(*) >= 0")[1][0]
    )
    columns = []
    for column, name in enumerate(text.columns):
        kinds = [kind for kind in _TYPES if next(fits) is not False] if column in values else []
        value = f"CAST({values[column]} AS {kinds[0]})" if kinds else f"trim({name})"
        columns.append(f"{value} AS {session.name(sample.names[column] or name)}")
    session.execute(f"CREATE VIEW data AS SELECT {', '.join(columns)} FROM {text.table}")


def _plain(sample: Rows, column: int, name: str, decimal: str | None) -> str:
    """The column's text, without the separators that its first rows show it to have."""
    if not any("," in cell or "." in cell for cell in sample.labels(column)) and not decimal:
        return f"trim({name})"
    numbers = read_numbers(sample, [column], [], decimal, answers=False)
    if np.isinf(numbers.columns[column]).any():
        return f"trim({name})"
    mark = numbers.decimal or "."
    other = "," if mark == "." else "."
    grouped = rf"-?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{mark}]\d+)?|-?\d*[{mark}]\d+"
    plain = f"replace(replace(trim({name}), '{other}', ''), ',', '.')"
    return f"(CASE WHEN regexp_full_match(trim({name}), '{grouped}') THEN {plain} ELSE trim({name}) END)"
