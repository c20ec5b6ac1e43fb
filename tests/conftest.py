import asyncio
import os
import sys

import pytest
from hypothesis import settings

# Tests run side by side, and one thread each is faster than threads that fight over cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

if sys.platform == "win32":
    asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())  # The product runs on that kind of loop.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def daemon():
    """A daemon that has a model. A test that changes it leaves it serving and learning."""
    from tests.daemon.plant import Plant  # NumPy must not be imported before the threads are set

    with Plant() as plant:
        plant.start()
        plant.fresh_rows()
        yield plant
