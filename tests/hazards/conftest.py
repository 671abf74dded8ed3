import pytest
from stage import staged


@pytest.fixture
def stage(tmp_path):
    with staged(tmp_path) as stage:
        yield stage
