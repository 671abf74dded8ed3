import shlex
import subprocess
from importlib.metadata import version

import pytest

from esmon.cli import commands


@pytest.mark.parametrize("name", commands.NAMES)
def test_each_command_has_help_that_fits_and_examples_that_parse(esmon, name):
    status, out, _ = esmon(name, "--help")
    assert status == 0 and max(map(len, out.splitlines())) <= 80
    for example in out.partition("\nexamples:\n")[2].strip().split("\n"):
        assert commands.parse(shlex.split(example)[1:])[0] is commands.module(name)


@pytest.mark.parametrize("words", [[], ["-h"], ["--help"]])
def test_the_main_help_says_what_each_command_does(esmon, words):
    status, out, _ = esmon(*words)
    assert status == 0 and "Ask jobs to stop" in out


@pytest.mark.parametrize("words", [[], ["audit"]])
def test_version(esmon, words):
    assert esmon(*words, "--version") == (0, f"{version('esmon')}\n", "")


def test_bash_completes_an_option(esmon):
    script = esmon("completion", "bash")[1]
    function = "$(complete -p esmon | awk '{print $(NF-1)}')"
    ask = f"COMP_WORDS=(esmon audit --pat); COMP_CWORD=2; {function}; echo ${{COMPREPLY[@]}}"
    assert subprocess.check_output(["bash"], input=f"{script}\n{ask}", text=True).split() == ["--patience"]
