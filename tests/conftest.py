import json
import multiprocessing

import pytest
from hypothesis import settings

from esmon import cli

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
multiprocessing.set_forkserver_preload(["pytest", "torch._dynamo", "esmon.train"])  # slow, so done once


@pytest.fixture
def esmon(capsys):
    """Runs a command line in this process, and returns its exit status, output and errors."""

    def run(*arguments):
        status = cli.run(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def audit(esmon):
    """`esmon audit --json`, parsed."""

    def run(*arguments):
        status, out, err = esmon("audit", *arguments, "--json")
        assert (status, err) == (0, "")
        return json.loads(out)

    return run
