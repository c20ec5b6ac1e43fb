import pytest

from tests.daemon.journal.control_room import ControlRoom


@pytest.fixture
def room(tmp_path):
    room = ControlRoom(tmp_path)
    yield room
    room.desk.keeper.close()
