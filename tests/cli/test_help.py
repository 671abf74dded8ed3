import re
import shlex
import subprocess
from importlib.metadata import version

import pytest

from esmon.cli import commands


@pytest.mark.parametrize("name", commands.NAMES)
def test_each_command_has_help_that_fits_and_examples_that_parse(esmon, name):
    status, out, _ = esmon(name, "--help")
    assert status == 0 and max(map(len, out.splitlines())) <= 80
    examples = re.findall(r"esmon ([^)|\n]*)", out.partition("\nexamples:\n")[2])
    assert {commands.parse(shlex.split(example))[0] for example in examples} == {commands.module(name)}


@pytest.mark.parametrize("words", [[], ["-h"], ["--help"]])
def test_the_main_help_says_what_each_command_does(esmon, words):
    status, out, _ = esmon(*words)
    assert status == 0 and "Ask jobs to stop" in out


@pytest.mark.parametrize("words", [[], ["audit"]])
def test_version(esmon, words):
    assert esmon(*words, "--version") == (0, f"{version('esmon')}\n", "")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("aud", "audit"), ("audit --pat", "--patience"), ("stop lo", "logs"), ("watch a --mode ma", "max")],
)
def test_bash_completes(esmon, tmp_path, typed, offered):
    (tmp_path / "logs").mkdir()
    script = esmon("completion", "bash")[1]
    function = "$(complete -p esmon | awk '{print $(NF-1)}')"
    ask = f"COMP_WORDS=(esmon {typed}); COMP_CWORD={len(typed.split())}; {function}; echo ${{COMPREPLY[@]}}"
    out = subprocess.check_output(["bash"], input=f"{script}\n{ask}", text=True, cwd=tmp_path)
    assert out.split() == [offered]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_the_line_that_offers_files_names_what_shtab_defines(esmon, shell):
    script, _, last = esmon("completion", shell)[1].rstrip().rpartition("\n")
    assert "patience" in script and all(f"{name}()" in script for name in re.findall(r"_shtab\w+", last))
