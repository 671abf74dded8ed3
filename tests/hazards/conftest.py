"""These tests mostly wait for other processes, so those that need only a stage are played several at once."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from stage import stage, staged  # noqa: F401

AT_ONCE = 6


@pytest.fixture(scope="session", autouse=True)
def played(request, tmp_path_factory):
    """The outcome of each selected scene. All have ended, so no other test's patches reach them."""

    def play(item, root):
        with staged(root) as own:
            item.function(own, **_parameters(item))

    with ThreadPoolExecutor(AT_ONCE) as pool:
        scenes = filter(_is_scene, reversed(request.session.items))  # the longest are the last
        return {item: pool.submit(play, item, tmp_path_factory.mktemp("scene")) for item in scenes}


def pytest_pyfunc_call(pyfuncitem):
    if outcome := pyfuncitem.funcargs["played"].get(pyfuncitem):
        outcome.result()
        return True
    return None


def _is_scene(item):
    if item.path.parent != Path(__file__).parent:
        return False
    return inspect.signature(item.function).parameters.keys() - _parameters(item) == {"stage"}


def _parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}
