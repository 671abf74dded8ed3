"""Opens the dashboard, and lends it what only the command line may do."""

import codecs
import gc
import locale
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from esmon.cli.config import parse_rule, save
from esmon.cli.spelling import TRUTHS, flag, spelt
from esmon.settings import Rule
from esmon.tui.acts import Acts, LiveActs
from esmon.tui.app import Dashboard
from esmon.tui.desk import Desk, Shell
from esmon.tui.dialogs.rule import typed
from esmon.tui.feed import Source

if TYPE_CHECKING:
    from esmon.monitor.live import Monitor

_SCREEN_FLAGS = ("--auto-stop", "--ascii", "--plain")
_SWITCH_SECONDS = 0.001  # a key passes through three threads, and each waits its turn while logs are read


def open_dashboard(monitor: Monitor, title: str, ascii: bool = False) -> int | None:
    is_named = set(monitor.paths) <= set(map(Path, sys.argv[1:]))  # the demo's folder is gone once it ends
    command = partial(plain_command, sys.argv[1:], monitor.rule) if is_named else None
    shell = Shell(parse_rule, lambda rule: save(rule, monitor.paths), command)
    return show(monitor, lambda desk: LiveActs(desk, monitor, shell), title, ascii)


def show(source: Source, acts: Callable[[Desk], Acts], title: str, ascii: bool) -> int | None:
    encodings = {codecs.lookup(name).name for name in (locale.getencoding(), sys.stdout.encoding)}
    asked = TRUTHS.get((os.environ.get("ESMON_ASCII") or "no").lower(), True)
    sys.setswitchinterval(_SWITCH_SECONDS)
    # A collection would walk through every run that was read, and hold up a key for 0.2 s.
    dashboard = Dashboard(
        source, acts, title, ascii or asked or encodings != {"utf-8"}, when_loaded=gc.freeze
    )
    if parting := dashboard.run():
        print(parting, file=sys.stderr)
    return dashboard.return_code


def plain_command(arguments: Sequence[str], first: Rule, rule: Rule) -> str:
    """The command that began this watch under the rule `first`, made to go on under `rule` with no terminal.

    Only the settings that were edited become flags, since a flag also beats the overrides in esmon.toml.
    """
    words = list(arguments)
    edited = {name: value for name, value in vars(rule).items() if value != getattr(first, name)}
    flags = {flag(name): name for name in edited}
    end = words.index("--") if "--" in words else len(words)
    kept: list[str] = []
    given = iter(words[:end])
    for word in given:
        option, has_value, _ = spelt(word).partition("=")
        if (name := flags.get(option)) and not has_value and not isinstance(edited[name], bool):
            next(given, None)
        elif not name and option not in _SCREEN_FLAGS:
            kept.append(word)
    for name, value in edited.items():
        if value is not None:
            kept.append(f"{flag(name)}={typed(rule).get(name, str(value).lower())}")
    return f"nohup {shlex.join(['esmon', *kept, '--auto-stop', '--plain', *words[end:]])} &"
