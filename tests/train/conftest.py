import pytest


@pytest.fixture(autouse=True)
def every_call_looks(monkeypatch):
    monkeypatch.setattr("esmon.control.job.LOOK_SECONDS", 0)
