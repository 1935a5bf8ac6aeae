"""Unit rows reduced inside a database, so that only a few rows for each arm and period travel.

The database only groups. What it cannot read as a plain number or an ISO time is a key of its group,
and comes back as it stands, to be read or refused like any other cell.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from monitor.plan.source import Source
from monitor.sources.databases import Database, literal
from monitor.sources.entries import numbers_of
from monitor.sources.layout import Layout
from monitor.sources.numbers import LARGEST, MISSING
from monitor.sources.rows import Rows, label, plain_label
from monitor.sources.time_keys import TimeKeys, time_keys

SAMPLE = 200  # rows


class IrregularFileError(Exception):
    """DuckDB cannot read a file as it stands, so it must be read in memory."""


@dataclass
class Relation:
    """Rows that stay in a database."""

    database: Database
    sql: str
    sample: Rows  # the first few
    columns: Sequence[str]  # as SQL names them
    first_row: int | None = None  # its number, where rows are a file's

    @classmethod
    def of(cls, database: Database, sql: str) -> "Relation":
        sample = Rows.of(
            database.origin, *database.fetch(database.first(f"SELECT * FROM (\n{sql}\n) AS data", SAMPLE))
        )
        return cls(database, sql, sample, [database.name(name) for name in sample.names])

    @property
    def table(self) -> str:
        return f"(\n{self.sql}\n) AS data"

    @cached_property
    def everything(self) -> Rows:
        return Rows.of(self.database.origin, self.sample.names, self.database.fetch(self.sql)[1])

    def examples(self, column: int) -> list[Any]:
        """Some values that are not NULL, to show the column's type."""
        found = [cell for cell in self.sample.columns[column] if cell is not None]
        if found or len(self.sample) < SAMPLE:
            return found
        name = self.columns[column]
        sql = self.database.first(f"SELECT {name} FROM {self.table} WHERE {name} IS NOT NULL", SAMPLE)
        return [cell for (cell,) in self.database.fetch(sql)[1]]


@dataclass
class _Variable:
    """How one column of numbers is grouped and summed."""

    column: int
    plain: str | None  # its value where that is a plain number; None to group by every value
    shift: float = 0.0  # taken off before summing


class Reduction:
    def __init__(self, relation: Relation, layout: Layout, source: Source, as_of: float) -> None:
        self._relation, self._layout, self._source, self._as_of = relation, layout, source, as_of
        self._database = relation.database
        self._labels = list(
            dict.fromkeys([*layout.where, *layout.for_each, *[layout.arm] * (layout.arm is not None)])
        )
        self._numbers = numbers_of(relation.sample, layout, source)
        self._variables = [self._variable(role, column) for role, column in layout.statistics.items()]

    def _variable(self, role: str, column: int) -> _Variable:
        if role == "value" and self._source.outcome.type != "continuous":
            return _Variable(column, None)  # counts have few values, and each must be checked
        database, name, examples = (
            self._database,
            self._relation.columns[column],
            self._relation.examples(column),
        )
        types = set(map(type, examples))
        if database.has_types and types <= {int, float, Decimal} and types:
            number = f"CAST({name} AS {database.double})"
        elif database.number_in_text and (types <= {str} or not database.has_types) and types:
            if str in types and self._numbers.decimal != ".":
                swapped = f"replace({name}, ',', '.')" if self._numbers.decimal else name
                name = f"(CASE WHEN {name} NOT LIKE '%.%' THEN {swapped} END)"
            number = database.number_in_text.format(name)
        else:
            return _Variable(column, None)
        return _Variable(column, number, _shift(self._numbers.columns[column]))

    def groups(self) -> Rows:
        column = self._layout.time
        if column is None:
            return self._grouped(TimeKeys([]))
        name, examples = self._relation.columns[column], self._relation.examples(column)
        keys = time_keys(self._database, name, examples, self._source, self._as_of)
        try:
            return self._grouped(keys)
        except TimeKeys.UnfitError:  # later rows are not written as the first were
            return self._grouped(TimeKeys([name]))

    def _sql(self, times: TimeKeys, results: list[str], numbered: bool = False) -> str:
        columns = self._relation.columns
        inner = [f"{columns[column]} AS k{number}" for number, column in enumerate(self._labels)]
        inner += [f"{key} AS t{number}" for number, key in enumerate(times.keys)]
        keys = [item.rpartition(" AS ")[2] for item in inner]
        middle = list(keys)
        for number, variable in enumerate(self._variables):
            inner.append(f"{columns[variable.column]} AS raw{number}")
            keys.append(f"odd{number}")
            if variable.plain is None:
                middle.append(f"raw{number} AS odd{number}")
                continue
            inner.append(f"{variable.plain} AS plain{number}")
            least = 0 if self._source.outcome.type == "poisson" else -LARGEST
            usable = f"plain{number} BETWEEN {least} AND {LARGEST}"  # NaN is neither
            text = f"COALESCE(CAST(raw{number} AS {self._database.text}), '')"
            shifted = f"plain{number} - ({variable.shift!r})" if variable.shift else f"plain{number}"
            middle.append(f"CASE WHEN {usable} THEN NULL ELSE {text} END AS odd{number}")
            middle.append(f"CASE WHEN {usable} THEN {shifted} END AS x{number}")
        if numbered:
            inner.append("row_number() OVER () AS line")
            middle.append("line")
        rows = f"SELECT {', '.join(inner)} FROM {self._relation.table}"
        rows = f"SELECT {', '.join(middle)} FROM ({rows}) AS typed"
        return f"SELECT {', '.join(keys + results)} FROM ({rows}) AS units GROUP BY {', '.join(keys)}"

    def _grouped(self, times: TimeKeys) -> Rows:
        summed = [number for number, variable in enumerate(self._variables) if variable.plain]
        results = ["count(*) AS n"]
        for number in summed:
            results += [
                f"{function}(x{number}) AS {function}{number}" for function in ("avg", "var_pop", "max")
            ]
        if len(summed) == 2:
            results.append("covar_pop(x0, x1) AS covariance")
        _, records = self._database.fetch(self._sql(times, results))
        width = len(self._labels) + len(times.keys) + len(self._variables)
        keys = list(zip(*records)) or [()] * width
        sums = np.array([record[width:] for record in records], float).reshape(-1, len(results))

        cells: dict[int, Sequence[Any]] = dict(zip(self._labels, keys))
        if self._layout.time is not None:
            cells[self._layout.time] = times.cells(keys[len(self._labels) :][: len(times.keys)])
        groups = np.zeros((len(records), 4))
        groups[:, 0] = sums[:, 0]
        for number, (variable, odd) in enumerate(zip(self._variables, keys[width - len(self._variables) :])):
            cells[variable.column] = odd
            if variable.plain:
                mean, variance, largest = np.nan_to_num(sums[:, 1 + 3 * summed.index(number) :][:, :3]).T
                # Rounding must not make a constant seem to vary.
                constant = np.sqrt(np.abs(variance)) <= 1e-10 * np.abs(mean)
                mean = np.where(constant, largest, mean) + variable.shift
                groups[:, 1 + number] = np.where(constant, 0.0, variance) * groups[:, 0]
                cells[variable.column] = [
                    one if text is None else text for one, text in zip(mean.tolist(), odd)
                ]
        if len(summed) == 2:
            groups[:, 3] = np.nan_to_num(sums[:, -1]) * groups[:, 0] * (groups[:, 1:3] > 0).all(axis=1)

        rows = self._rows(cells, len(records), groups)
        if self._relation.first_row is not None:
            rows.place = lambda row: (
                f"row {rows.once('lines', lambda: self._lines(times))[records[row][:width]]}"
            )
        return rows

    def _lines(self, times: TimeKeys) -> dict[Sequence[Any], int]:
        """The first row of each group. Numbering rows is slow, so it waits until a message needs one."""
        sql = self._sql(times, [f"min(line) - 1 + {self._relation.first_row}"], numbered=True)
        return {record[:-1]: record[-1] for record in self._database.fetch(sql)[1]}

    def _rows(self, cells: dict[int, Sequence[Any]], count: int, groups: Any = None) -> Rows:
        sample = self._relation.sample
        told = [column for column in (*self._labels, self._layout.time) if column in cells]

        def place(row: int) -> str:
            values = [
                f"{sample.names[column]} {sample.origin.quote(label(cells[column][row]))}" for column in told
            ]
            return f"a row with {' and '.join(values)}" if values else "a row"

        columns = [cells.get(column, [None] * count) for column in range(len(sample.names))]
        written = any(
            isinstance(cell, str) and re.search("[.,]", cell)
            for column in self._layout.statistics.values()
            for cell in sample.columns[column]
        )
        decimal = self._numbers.decimal if written else None
        delimiter = sample.delimiter if sample.delimiter == ";" else None
        return Rows(sample.origin, sample.names, columns, place, delimiter, decimal, groups)

    def repeats(self, groups: Rows) -> Rows:
        """One repeated id for each experiment that has any."""
        layout, names, text = self._layout, self._relation.columns, self._database.text
        assert layout.unit is not None
        lists = {
            column: set(map(plain_label, values))
            for column, (_, values) in zip(layout.where, self._source.where)
            if values[1:]
        }
        columns = list(dict.fromkeys([*layout.where, *layout.for_each]))
        keys = [names[column] for column in columns if column not in lists or column in layout.for_each]
        unit = names[layout.unit]
        conditions = [f"{unit} IS NOT NULL"]
        for column, wanted in lists.items():
            held = {cell for cell in groups.columns[column] if plain_label(label(cell)) in wanted}
            options = [
                f"{names[column]} IS NULL" if cell is None else f"{names[column]} = {_constant(cell)}"
                for cell in held
            ]
            conditions.append(f"({' OR '.join(options) or '1 = 0'})")
        shown = [
            names[column] if names[column] in keys else f"min(CAST({names[column]} AS {text}))"
            for column in columns
        ]
        aliases = [f"k{number}" for number in range(len(columns))]
        inner = [
            f"{value} AS {alias}"
            for value, alias in zip([*shown, f"CAST({unit} AS {text})"], [*aliases, "id"])
        ]
        blanks = ", ".join(literal(word) for word in sorted(MISSING) if "\\" not in word)
        sql = (
            f"SELECT {', '.join([*aliases, 'min(id) AS id'])} FROM (SELECT {', '.join(inner)} FROM {self._relation.table} "
            f"WHERE {' AND '.join(conditions)} GROUP BY {', '.join([*keys, unit])} HAVING count(*) > 1) AS repeats "
            f"WHERE lower(id) NOT IN ({blanks})" + (f" GROUP BY {', '.join(aliases)}" if aliases else "")
        )
        records = [record for record in self._database.fetch(sql)[1] if record[-1] is not None]
        return self._rows(dict(zip([*columns, layout.unit], zip(*records))), len(records))


def _constant(cell: object) -> str:
    return str(cell) if isinstance(cell, int | float | Decimal) else literal(cell)


def _shift(examples: Any) -> float:
    """Values that are large and close together are summed as deviations, which keeps their digits."""
    known = examples[np.isfinite(examples)]
    return float(np.round(known[0])) if len(known) and np.ptp(known) < 1e-3 * abs(known[0]) - 1 else 0.0
