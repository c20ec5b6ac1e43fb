"""Pairs the lead's stamps with another sensor's: in order, one to one, and the same however they are split.

It is nearest-neighbour matching, with conflicts settled by dynamic programming over a short look ahead. The best
matching of the whole streams would have to wait for their end.

1. A lead sample may take the sample just before it or the one just after it, if that is within the tolerance.
2. A pair gains tolerance² − Δt². Each lead sample takes what gives the greatest sum over itself and the next three.
3. The look ahead ends at a *clear* sample, which takes its nearest or none, and so need not wait. A sample is clear if
   its nearest is out of tolerance, or within a fiftieth of the lead's period, or well out of the next one's reach.

Where no two lead samples are nearest to the same one, nearest is the best there is. Only contests are played out.
"""

from bisect import bisect_left, bisect_right

import numpy as np
from numpy.typing import NDArray

from coincide.fusion.alignment.queue import LONG_AGO_NS
from coincide.fusion.values import Stamps

LOOK_AHEAD = 3
NEAR_PARTS = 50
NONE = -1

FEW = 24
"""Up to this many lead samples, plain Python is faster than NumPy's calls. Both give the same result."""

_GONE = 2  # the stamps that have left the queue, and stand before it here

Partners = list[int] | NDArray[np.intp]


def match(
    lead_ns: Stamps, other_ns: Stamps, gone_ns: tuple[int, int], tolerance_ns: int, period_ns: int, overdue: int
) -> tuple[Partners, int]:
    """Each lead sample's index in `other_ns` or NONE, and how many of the lead samples may leave.

    Those may leave that no later sample can change, and in any case the first `overdue`.
    `gone_ns` are the last two stamps before `other_ns`. They cannot be taken, but they decide what is clear.
    `period_ns` is the lead's.
    """
    newest_ns = other_ns.item(-1) if len(other_ns) else gone_ns[1]
    near_ns = max(period_ns // NEAR_PARTS, period_ns - 2 * tolerance_ns)
    if len(lead_ns) <= 4 * FEW and len(other_ns) <= 8 * FEW:
        lead = lead_ns.tolist()
        known = bisect_right(lead, newest_ns)
        del lead[max(known, overdue + LOOK_AHEAD if overdue else 0) :]
        if len(lead) <= FEW:
            return _match_few(lead, other_ns, gone_ns, tolerance_ns, near_ns, known, overdue)
    known = int(lead_ns.searchsorted(newest_ns, "right"))
    return _match_many(lead_ns, other_ns, gone_ns, tolerance_ns, near_ns, known, overdue)


def _match_few(
    lead: list[int],
    other_ns: Stamps,
    gone_ns: tuple[int, int],
    tolerance_ns: int,
    near_ns: int,
    known: int,
    overdue: int,
) -> tuple[list[int], int]:
    stamps = [LONG_AGO_NS, *gone_ns, *other_ns.tolist(), -2 * LONG_AGO_NS]
    partners: list[int] = []
    contests = []
    clear = []
    before = NONE
    for time_ns in lead:
        nearest = bisect_left(stamps, time_ns)
        distance_ns = stamps[nearest] - time_ns
        if time_ns - stamps[nearest - 1] <= distance_ns:
            nearest -= 1
            distance_ns = time_ns - stamps[nearest]
        if distance_ns > tolerance_ns:
            nearest = NONE
        elif nearest <= _GONE or nearest == before:
            contests.append(len(partners))
        before = nearest
        partners.append(nearest)
        clear.append(nearest == NONE or distance_ns <= near_ns)
    count = max(_final(known, clear), overdue)
    if count and contests:
        after = [bisect_left(stamps, time_ns) for time_ns in lead]
        early_ns = [time_ns - stamps[index - 1] for time_ns, index in zip(lead, after, strict=True)]
        late_ns = [stamps[index] - time_ns for time_ns, index in zip(lead, after, strict=True)]
        _play_out(partners, contests, count, tolerance_ns, after, early_ns, late_ns, clear)
    return [partner if partner == NONE else partner - _GONE - 1 for partner in partners[:count]], count


def _match_many(
    lead_ns: Stamps,
    other_ns: Stamps,
    gone_ns: tuple[int, int],
    tolerance_ns: int,
    near_ns: int,
    known: int,
    overdue: int,
) -> tuple[NDArray[np.intp], int]:
    low_ns = lead_ns.item(0) - tolerance_ns - 1
    high_ns = lead_ns.item(-1) + tolerance_ns + 1
    start, stop = other_ns.searchsorted((low_ns + 1, high_ns)).tolist()
    gone = [min(max(stamp_ns, low_ns), high_ns) for stamp_ns in gone_ns]
    # `low_ns` and `high_ns` are out of everyone's tolerance, and spare all tests for the ends.
    stamps = np.concatenate(([low_ns, *gone], other_ns[start:stop], [high_ns]))

    after = stamps.searchsorted(lead_ns)
    early_ns = lead_ns - stamps[after - 1]
    late_ns = stamps[after] - lead_ns
    distance_ns = np.minimum(early_ns, late_ns)
    hopeless = distance_ns > tolerance_ns
    nearest = after - (early_ns <= late_ns)
    clear = hopeless | (distance_ns <= near_ns)
    nearest[hopeless] = NONE

    count = max(_final(known, clear), overdue)
    contested = nearest <= _GONE
    contested[1:] |= nearest[1:] == nearest[:-1]
    contests = np.flatnonzero(contested & ~hopeless).tolist()
    if contests:
        options = after.tolist(), early_ns.tolist(), late_ns.tolist(), clear.tolist()
        nearest = np.array(_play_out(nearest.tolist(), contests, count, tolerance_ns, *options))
    return np.where(nearest == NONE, NONE, nearest + (start - _GONE - 1))[:count], count


def _final(known: int, clear: list[bool] | NDArray[np.bool_]) -> int:
    """How many choices are final, if the other sensor has passed the first `known` lead samples."""
    final = known
    while final and final > known - LOOK_AHEAD and not clear[final - 1]:
        final -= 1
    return final


def _play_out(
    partners: list[int],
    contests: list[int],
    wanted: int,
    tolerance_ns: int,
    after: list[int],
    early_ns: list[int],
    late_ns: list[int],
    clear: list[bool],
) -> list[int]:
    """Revises the first `wanted` partners, from where each contest comes into sight until its effects have died out."""
    count = len(partners)
    worth = tolerance_ns**2 + 1
    nobody = after[-1] + 1
    taken = _GONE

    def choose(first: int) -> int:
        # For each last sample taken: the least loss, and the first choice on the way to it. Ties go to the earlier.
        paths = {taken: (0, nobody)}
        for i in range(first, min(count, first + LOOK_AHEAD + 1)):
            reached = paths.copy()
            reach_ns = min(tolerance_ns, early_ns[i], late_ns[i]) if clear[i] else tolerance_ns
            for partner, distance_ns in (after[i] - 1, early_ns[i]), (after[i], late_ns[i]):
                if distance_ns <= reach_ns:
                    for last, (loss, choice) in paths.items():
                        if last < partner:
                            path = (loss + distance_ns * distance_ns - worth, partner if i == first else choice)
                            if partner not in reached or path < reached[partner]:
                                reached[partner] = path
            paths = reached
            if clear[i]:
                break
        return min(paths.values())[1]

    done = 0
    for contest in contests:
        i = max(contest, done)
        while i > max(done, contest - LOOK_AHEAD) and (i == contest or not clear[i - 1]):
            i -= 1
        if i:
            taken = max(taken, partners[i - 1])
        while i < wanted and (i <= contest or NONE < partners[i] <= taken):
            choice = choose(i)
            if choice == nobody:
                partners[i] = NONE
            else:
                partners[i] = taken = choice
            i += 1
        done = i
    return partners
