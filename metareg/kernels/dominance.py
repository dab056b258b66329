"""Updating a set of mutually non-dominated points."""

import math

from metareg.kernels.compiler import kernel
from metareg.support.arrays import Floats, Ints

#: A smaller relative difference is rounding error, as between two routes to one mask.
TIE_TOLERANCE = 1e-9


@kernel
def _is_no_worse(first: Floats, second: Floats) -> bool:
    result = True
    for j in range(len(first)):
        result &= first[j] <= second[j] + TIE_TOLERANCE * abs(second[j])
    return result


@kernel
def insert_points(points: Floats, members: Ints, start: int, inserted: Ints) -> tuple[int, int]:
    """Insert the finite `points` from index `start` on, in turn, among those before them.

    `members` receives the indices of the non-dominated points, and `inserted` those of the new
    points that were non-dominated in their turn. Return the lengths of both.
    """
    member_count, inserted_count = start, 0
    for index in range(start):
        members[index] = index
    for index in range(start, len(points)):
        point, position, is_finite = points[index], 0, True
        for value in point:
            is_finite &= abs(value) < math.inf
        while position < member_count and not _is_no_worse(points[members[position]], point):
            position += 1
        if position < member_count:  # Similar points follow, so try this member first.
            members[0], members[position] = members[position], members[0]
        elif is_finite:
            kept_count = 0
            for member in members[:member_count]:
                members[kept_count] = member
                kept_count += not _is_no_worse(point, points[member])
            members[kept_count] = inserted[inserted_count] = index
            member_count, inserted_count = kept_count + 1, inserted_count + 1
    return member_count, inserted_count
