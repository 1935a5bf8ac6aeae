"""Entries laid out as a series for each member: all members at once, in one array."""

from collections.abc import Sequence

import numpy as np

from monitor.errors import DataError, NoRowsError
from monitor.evidence import FIELDS, Array, Mask, Moments, Series, share
from monitor.sources.entries import Batch, Entries
from monitor.sources.rows import Index

MAX_CELLS = 20_000_000  # rows × arms, over all members
MAX_ARMS = 1_000


class Assembly:
    """The entries that count, in order of member, row of the series, and arm."""

    def __init__(self, parts: Sequence[Entries], batch: Batch) -> None:
        self._parts, self._batch, self._source = parts, batch, batch.sources[0]
        self._timed = parts[0].view.layout.time is not None
        self._names = sorted(batch.arms)
        # A last rank takes the -1 of an arm that could not be read.
        ranks = np.array([*map({name: rank for rank, name in enumerate(self._names)}.get, batch.arms), 0])
        self._member = np.concatenate([part.member for part in parts])
        self._arm = ranks[np.concatenate([part.arm for part in parts])]
        self._row = np.concatenate([part.row for part in parts])
        self._spans = np.concatenate([part.spans for part in parts])
        self._values = np.concatenate([part.statistics.values for part in parts])
        self._bad = np.concatenate([part.statistics.bad for part in parts])
        kept = np.concatenate([part.kept for part in parts])
        if batch.failures:
            kept &= ~np.isin(self._member, list(batch.failures))
        self.order, self._new_row = self._arrange(kept.nonzero()[0])

    def _arrange(self, entries: Index) -> tuple[Index, Mask]:
        """The entries in order, and which of them begin a row of a series."""
        member, (time, end, _) = self._member[entries], self._spans[entries].T
        period = self._periods(entries)
        order = np.lexsort((self._row[entries], self._arm[entries], period, end, time, member))
        entries, new_row = entries[order], _changes(member[order], time[order], end[order], period[order])
        if self._source.missing != "skip":
            return entries, new_row
        skipped = np.concatenate([part.statistics.skipped for part in self._parts])[entries]
        row = new_row.cumsum()
        if self._source.rows != "units":
            skipped = np.isin(row, row[skipped])
        for lost in np.unique(self._member[entries[skipped]]).tolist():
            origin = self._parts[0].view.rows.origin
            self._batch.emptied[lost] = NoRowsError(f'{origin} has no rows that missing = "skip" leaves in')
        return entries[~skipped], _changes(row[~skipped])

    def _periods(self, entries: Index) -> Index:
        """What tells periods apart, other than their time."""
        views = [part.view for part in self._parts]
        side_by_side = len(views) > 1 and all(view.rows is views[0].rows for view in views)
        if self._source.rows == "periods" and (side_by_side or self._source.outcome.type == "estimate"):
            return self._row[entries]
        period = np.zeros(len(entries), np.intp)
        if self._source.rows == "periods" and not self._timed and len(entries):
            # The nth rows of the arms pair up, where a member's arms have equally many.
            order = np.lexsort((self._row[entries], self._arm[entries], self._member[entries]))
            member = self._member[entries[order]]
            firsts = _changes(member, self._arm[entries[order]]).nonzero()[0]
            sizes = np.diff(firsts, append=len(order))
            uneven = member[firsts][_changes(sizes) & ~_changes(member[firsts])]
            period[order] = np.where(np.isin(member, uneven), 0, np.arange(len(order)) - firsts.repeat(sizes))
        return period

    def series(self) -> dict[int, Series]:
        order, new_row = self.order, self._new_row
        if not len(order):
            return {}
        member, arm = self._member[order], self._arm[order]
        new_cell = new_row | _changes(arm)
        values, faults = self._cells(new_cell)
        member, arm, new_row = member[new_cell], arm[new_cell], new_row[new_cell]

        # From here on there is an item per cell, and members are counted among those that have one.
        new_member = _changes(member)
        owner, row = new_member.cumsum() - 1, new_row.cumsum() - 1
        pairs, pair = np.unique(owner * len(self._names) + arm, return_inverse=True)
        widths = np.bincount(pairs // len(self._names))
        heights = np.bincount(owner[new_row])
        heights[self._too_large(member[new_member], heights, widths)] = 0
        first_row, first_pair, first_cell = row[new_member], _offsets(widths), _offsets(heights * widths)
        row, column = row - first_row[owner], pair - first_pair[owner]
        table = np.full((int(heights @ widths), FIELDS), np.nan)
        fits = heights[owner] > 0
        table[(first_cell[owner] + row * widths[owner] + column)[fits]] = values[fits]

        by_owner: dict[int, dict[tuple[int, int], str]] = {}
        for cell, message in faults.items():
            by_owner.setdefault(int(owner[cell]), {})[int(row[cell]), int(column[cell])] = message
        times, ends, numeric = np.ascontiguousarray(self._spans[order[self._new_row]].T)
        names = [self._names[rank] for rank in (pairs % len(self._names)).tolist()]
        shapes = (
            member[new_member],
            first_row,
            heights,
            first_pair,
            widths,
            first_cell,
            numeric[first_row] == 1,
        )
        return {
            number: Series(
                tuple(names[left : left + width]),
                table[cell : cell + height * width].reshape(height, width, FIELDS),
                times[top : top + height] if self._timed else None,
                ends[top : top + height] if self._timed else None,
                is_numeric,
                by_owner.get(position) or {},
            )
            for position, (number, top, height, left, width, cell, is_numeric) in enumerate(
                zip(*[array.tolist() for array in shapes])
            )
        }

    def _too_large(self, members: Index, heights: Index, widths: Index) -> Mask:
        large = (widths > MAX_ARMS) | (heights * widths > MAX_CELLS)
        for member, height, width in zip(members[large].tolist(), heights[large], widths[large]):
            self._batch.failures[member] = DataError(
                f"{self._parts[0].view.rows.origin} has {width:,} arms at {height:,} times, past the limit of "
                f"{MAX_ARMS:,} arms or {MAX_CELLS:,} in all; check `columns.arm` and `columns.time`"
            )
        return large

    def _cells(self, new_cell: Mask) -> tuple[Array, dict[int, str]]:
        """Each cell's values, from the entries of one arm in one row, and the faults by cell."""
        values, bad = self._values[self.order], self._bad[self.order]
        firsts, cell = new_cell.nonzero()[0], new_cell.cumsum() - 1
        faults = {}
        for position in _first_of_each(cell, bad):
            part, entry = self._find(position)
            faults[int(cell[position])] = part.fault(entry)
        if self._source.rows is None:
            self._refuse_several_rows()
        if len(firsts) < len(values):
            if self._source.rows in ("periods", "units"):
                values = _added(Moments(values), firsts, cell)
            else:
                same = (values == values[firsts][cell]) | np.isnan(values)
                for position in _first_of_each(cell, ~same.all(axis=1)):
                    faults.setdefault(int(cell[position]), self._conflict(firsts[cell[position]], position))
                values = values[firsts]
        if faults:
            values[list(faults)] = 0.0
        return values, faults

    def _find(self, position: int) -> tuple[Entries, int]:
        entry = int(self.order[position])
        for part in self._parts:
            if entry < len(part.row):
                break
            entry -= len(part.row)
        return part, entry

    def _pair(self, first: int, second: int) -> str:
        """Two entries of one arm, as the beginning of a sentence."""
        (part, one), (_, other) = self._find(first), self._find(second)
        origin, arm = part.view.rows.origin, self._names[self._arm[self.order[first]]]
        return f"{origin}, {part.place(one)} and {part.place(other)}: " + (
            f"arm {origin.quote(arm)} has" if arm else "there are"
        )

    def _conflict(self, first: int, second: int) -> str:
        when = "for one time; pick" if self._timed else "and no `time`; name it in `columns`, or pick"
        return (
            f"{self._pair(first, second)} two different cumulative rows {when} one experiment's rows with "
            '`where` or `for_each`, or set rows = "periods" if they add up'
        )

    def _refuse_several_rows(self) -> None:
        member = self._member[self.order]
        pair = member * len(self._names) + self._arm[self.order]
        order = pair.argsort(kind="stable")
        for position in _first_of_each(member[order], ~_changes(pair[order])):
            self._batch.failures[int(member[order[position]])] = DataError(
                f"{self._pair(order[position - 1], order[position])} several rows, so `rows` must say what they "
                'are: "cumulative" (totals so far), "periods" (they add up) or "units" (a row per person)'
            )

    def used(self) -> list[tuple[Entries, Index]]:
        """The entries of each part that are in a series."""
        used = np.zeros(len(self._member), bool)
        used[self.order] = True
        ends = np.cumsum([len(part.row) for part in self._parts]).tolist()
        return [(part, used[end - len(part.row) : end].nonzero()[0]) for part, end in zip(self._parts, ends)]


def _changes(*keys: Index | Array) -> Mask:
    """Where any key differs from the item before. The first item counts as a change."""
    changes = np.zeros(len(keys[0]), bool)
    changes[:1] = True
    for key in keys:
        changes[1:] |= key[1:] != key[:-1]
    return changes


def _offsets(sizes: Index) -> Index:
    return sizes.cumsum() - sizes


def _first_of_each(group: Index, mask: Mask) -> list[int]:
    """The first position in each group, of sorted groups, at which the mask holds."""
    positions = mask.nonzero()[0]
    return positions[_changes(group[positions])].tolist() if len(positions) else []


def _added(parts: Moments, firsts: Index, cell: Index) -> Array:
    """The moments of each cell's parts together, from deviations so that nothing cancels."""

    def total(values: Array) -> Array:
        return np.add.reduceat(values, firsts)

    def centred(values: Array) -> tuple[Array, Array]:
        shift = np.maximum.reduceat(np.where(parts.weight > 0, values, -np.inf), firsts)
        shift[weight == 0] = 0.0
        mean = shift + share(total(parts.weight * (values - shift[cell])), weight)
        return mean, values - mean[cell]

    weight = total(parts.weight)
    mean, deviation = centred(parts.mean)
    aux_mean, aux_deviation = centred(parts.aux_mean)
    return Moments.of(
        n=total(parts.n),
        weight=weight,
        mean=mean,
        m2=total(parts.m2 + parts.weight * deviation**2),
        aux_mean=aux_mean,
        aux_m2=total(parts.aux_m2 + parts.weight * aux_deviation**2),
        cross=total(parts.cross + parts.weight * deviation * aux_deviation),
    ).values
