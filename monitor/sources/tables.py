"""A location opened as tables: in memory, or left in a database where units are to be reduced."""

import stat
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from monitor.errors import DataError
from monitor.plan.source import ROLES, Location, Source, column_key
from monitor.sources import fetch
from monitor.sources.databases import Database, connect
from monitor.sources.deadline import Deadline
from monitor.sources.delimited import TOTALS
from monitor.sources.formats import is_delimited, read_rows
from monitor.sources.origin import Origin
from monitor.sources.reading import Reading, read_all
from monitor.sources.relation import IrregularFileError, Relation
from monitor.sources.rows import Rows

LARGE = 2**20  # bytes; below this, starting DuckDB costs more than it saves
_HEAD = 2**17


class Pull:
    def __init__(self, location: Location, sources: Sequence[Source], as_of: float) -> None:
        self._location, self._sources, self._as_of = location, sources, as_of
        self._deadline = Deadline(location.timeout, str(Origin(location)))
        self._has_units = any(source.rows == "units" for source in sources)
        arms = [arm for arm, _ in (*location.file, *location.sheet) if arm is not None]
        self._origins = [Origin(location, arm) for arm in dict.fromkeys(arms)] or [Origin(location)]

    def readings(self) -> list[Reading | DataError]:
        return self._read() if self._is_slight() else self._deadline.run(self._read)

    def _is_slight(self) -> bool:
        """Whether the work is too little to need a time-out, which costs a thread."""
        if self._location.kind != "file" or self._location.query:
            return False
        try:
            statuses = [origin.path.stat() for origin in self._origins]
        except OSError:
            return True
        return all(stat.S_ISREG(status.st_mode) and status.st_size < LARGE for status in statuses)

    def _read(self, in_place: bool = True) -> list[Reading | DataError]:
        try:
            with ExitStack() as stack:
                tables = {origin.arm: self._open(origin, stack, in_place) for origin in self._origins}
                return read_all(self._location, tables, self._sources, self._as_of)
        except IrregularFileError as error:
            if not in_place or self._is_too_large():
                raise DataError(f"cannot read {Origin(self._location)}: {error}") from None
            return self._read(in_place=False)

    def _is_too_large(self) -> bool:
        origins = self._origins if self._location.kind == "file" else []
        return any(origin.path.stat().st_size > fetch.MAX_BYTES for origin in origins)

    def _open(self, origin: Origin, stack: ExitStack, in_place: bool) -> Rows | Relation:
        if self._location.kind == "connection":
            return self._queried(stack.enter_context(connect(origin, self._deadline)))
        in_place = in_place and (self._has_units or bool(self._location.query))
        if self._location.kind != "file":
            content = self._received
            if in_place and len(content) >= LARGE and (head := _head(content[:_HEAD], origin)):
                return self._in_duckdb(origin, stack, content, head)
        else:
            path = origin.path
            status = stack.enter_context(fetch.unchanged(path, origin))
            if in_place and status.st_size >= LARGE:
                with path.open("rb") as file:
                    if head := _head(file.read(_HEAD), origin):
                        return self._in_duckdb(origin, stack, path.resolve(), head)
            content = fetch.read_file(path, status, origin, self._deadline)
        rows = read_rows(content, origin, self._wanted)
        return self._in_duckdb(origin, stack, rows) if self._location.query and rows.names else rows

    @cached_property
    def _received(self) -> bytes:
        if self._location.kind == "command":
            return fetch.run_command(self._origins[0], self._as_of, self._deadline)
        from monitor.sources.download import download

        return download(self._origins[0], self._deadline)

    def _in_duckdb(
        self, origin: Origin, stack: ExitStack, content: Path | bytes | Rows, head: bytes = b""
    ) -> Rows | Relation:
        from monitor.sources.csv_tables import define_data, file_as_text, rows_as_text
        from monitor.sources.duck import open_duckdb

        readable = content if isinstance(content, Path) else None
        session = stack.enter_context(open_duckdb(origin, self._deadline, readable=readable))
        if isinstance(content, Rows):
            text = rows_as_text(session, content)
        else:
            path = readable or session.scratch / "received.csv"
            if isinstance(content, bytes):
                path.write_bytes(content)
            text = file_as_text(session, path, head, self._wanted)
        if not self._location.query:
            return text
        define_data(session, text)
        return self._queried(session)

    def _queried(self, database: Database) -> Rows | Relation:
        query = database.query(self._as_of)
        return (
            Relation.of(database, query)
            if self._has_units
            else Rows.of(database.origin, *database.fetch(query))
        )

    @cached_property
    def _wanted(self) -> frozenset[str]:
        """Words that mark the header, or a row that somebody wants."""
        if self._location.query:
            return frozenset()
        words = set(ROLES)
        for columns, for_each in {(source.columns, source.for_each) for source in self._sources}:
            words.update(name for _, names in columns for _, name in names)
            words.update(map(column_key, for_each))
        for source in self._sources:
            for name, values in source.where:
                words.update([name], TOTALS.intersection(map(str.lower, values)))
        return frozenset(words)


def _head(beginning: bytes, origin: Origin) -> bytes | None:
    """The first whole lines, if they are of delimited text."""
    end = max(beginning.rfind(b"\n"), beginning.rfind(b"\r")) + 1
    head = beginning[: end + (beginning[end : end + 1] == b"\0")]  # in UTF-16, a line ends in two bytes
    return head if head.strip() and is_delimited(head, origin) else None
