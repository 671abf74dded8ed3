import os
import sys
from pathlib import Path

import pytest
from jobs import every_call_looks  # noqa: F401
from stage import staged

TWO_RANKS = Path(__file__).with_name("test_two_ranks.py")


@pytest.fixture(scope="session", autouse=True)
def two_ranks(request, tmp_path_factory):
    """The process that plays that file's scenes, and its folder. It runs beside the other tests here."""
    if not any(item.path == TWO_RANKS for item in request.session.items):
        yield None
        return
    settings = {
        "PYTHONPATH": os.pathsep.join([str(TWO_RANKS.parents[1]), *sys.path]),
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "MASTER_PORT": "0",
    }
    with staged(tmp_path_factory.mktemp("ranks")) as stage:
        yield stage.start([sys.executable, TWO_RANKS, stage.root], env=os.environ | settings), stage.root
