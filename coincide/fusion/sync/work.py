"""Computations that can be done a part at a time."""

from collections.abc import Generator
from typing import TypeVar

Result = TypeVar("Result")
Work = Generator[None, None, Result]


def finish(work: Work[Result]) -> Result:
    try:
        while True:
            next(work)
    except StopIteration as end:
        return end.value
