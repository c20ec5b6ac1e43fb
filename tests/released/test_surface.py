"""A program written against a release keeps working: no name in `surface.txt` may go away."""

import pytest

from tests.released.surface import LIVE, STATIC, released


@pytest.mark.parametrize("kind", STATIC)
def test_every_released_name_is_still_offered(kind):
    assert released(kind)
    assert released(kind) - set(kind()) == set()


@pytest.mark.slow
@pytest.mark.parametrize("kind", LIVE)
def test_a_running_daemon_still_gives_every_released_name(kind, daemon):
    assert released(kind)
    assert released(kind) - set(kind(daemon)) == set()
