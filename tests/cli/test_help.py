import shlex
import subprocess
from importlib.metadata import version

import pytest

from esmon.cli import COMMANDS, app


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_examples_that_parse(esmon, command):
    status, out, _ = esmon(command, "--help")
    assert (status, "Examples" in out) == (0, True)
    for example in COMMANDS[command]:
        words = shlex.split(example)[1:]
        function, *_ = app.parse_args(
            words if words[0] == command else [command, *words], exit_on_error=False
        )
        assert function.__name__ == command


def test_the_main_help_says_what_each_command_does(esmon):
    assert "Ask jobs to stop" in esmon("--help")[1]


def test_version(esmon):
    assert esmon("--version")[1].strip() == version("esmon")


def test_bash_completes_an_option(esmon):
    script = esmon("completion", "bash")[1]
    function = "$(complete -p esmon | awk '{print $(NF-1)}')"
    ask = f"COMP_WORDS=(esmon audit --pat); COMP_CWORD=2; {function}; echo ${{COMPREPLY[@]}}"
    assert subprocess.check_output(["bash"], input=f"{script}\n{ask}", text=True).split() == ["--patience"]
