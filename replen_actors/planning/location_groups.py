"""Named sets of locations, from the table `location_groups`."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import CODE, is_any
from replen_actors.errors import did_you_mean
from replen_actors.planning.bad_rows import refuse_rows

GROUP = "location_group"


def members_of(location_groups: pa.Table) -> dict[str, tuple[str, ...]]:
    """By group, its locations in order."""
    members: dict[str, set[str]] = {}
    for group, code in zip(*location_groups.select([GROUP, "location_code"]).to_pydict().values(), strict=True):
        members.setdefault(group, set()).add(code)
    return {group: tuple(sorted(codes)) for group, codes in members.items()}


def refuse_unknown_groups(rows: pa.Table, members: Mapping[str, tuple[str, ...]]) -> None:
    refuse_rows(
        rows,
        ~is_any(rows[GROUP], "", *members),
        lambda row: (
            f", column {GROUP}: there is no group '{row[GROUP]}'. List its locations in location_groups. "
            + did_you_mean(row[GROUP], members)
        ),
    )


def by_location(rows: pa.Table, location_groups: pa.Table) -> pa.Table:
    """The rows, in which each one that names a group gives way to one for each of the group's locations.

    Those of smaller groups come first.
    """
    if not (has_group := ~is_any(rows[GROUP], "")).any():
        return rows
    members = members_of(location_groups)
    refuse_unknown_groups(rows, members)
    refuse_rows(rows, has_group & ~is_any(rows["location_code"], ""), f": give location_code or {GROUP}, and not both.")
    members = dict(sorted(members.items(), key=lambda group: (len(group[1]), group[0])))
    grouped = rows.filter(has_group)
    grouped = grouped.take(pc.sort_indices(pc.index_in(grouped[GROUP], pa.array(list(members)))))
    codes = pa.array(list(members.values())).take(pc.index_in(grouped[GROUP], pa.array(list(members))))
    each = grouped.take(np.repeat(np.arange(len(grouped)), pc.list_value_length(codes).to_numpy()))
    place = rows.column_names.index("location_code")
    each = each.set_column(place, rows.field(place), pc.list_flatten(codes).cast(CODE))
    return pa.concat_tables([rows.filter(~has_group), each]).combine_chunks()
