"""The keys of the page in view, and what its signs mean."""

from esmon.monitor.snapshot import State
from esmon.tui.desk import Desk
from esmon.tui.dialogs.dialog import Dialog
from esmon.tui.keys import SIGNS, Key, find
from esmon.tui.line import Line, beside, heading, tabulate, text
from esmon.tui.look import ACCENT, BOLD, badge

TWO_COLUMNS_FROM = 116
MEANINGS = {
    "stop now": "alive, and the rule holds",
    "diverged": "its losses have blown up",
    "requested": "a stop is asked for, with no answer yet",
    "seen": "the job is winding up",
    "failed": "the job says that it failed",
    "dead": "the job's heartbeat ended with no receipt",
    "stalled": "silent for far longer than is its pace",
    "held": "out of patience, with a reason to wait",
    "waiting": "using up its patience",
    "improving": "the latest evaluation was a gain",
    "unjudged": "alive, with nothing to judge",
    "interrupted": "ended by a signal",
    "restored": "stopped, with its best weights back",
    "stopped": "stopped, with nothing restored",
    "finished": "ran to its end",
    "quiet": "no sign of life since esmon started",
}


class Help(Dialog):
    title, width, opener = "Help", 124, "?"

    def __init__(self, desk: Desk, keys: list[Key]) -> None:
        super().__init__(desk)
        signs: dict[str, list[str]] = {}
        for key in keys:
            names = [name for name in key.names.split() if key.help and find(keys, name) is key]
            if names:
                signs.setdefault(key.help, []).extend(SIGNS.get(name, name) for name in names)
        rows = [[text(" ".join(each), ACCENT + BOLD), text(does)] for does, each in signs.items()]
        self._keys = tabulate(rows)

    def body(self, width: int) -> list[Line]:
        states = tabulate([[[badge(state)], text(MEANINGS[state])] for state in State])
        if width < TWO_COLUMNS_FROM:
            return [*self._keys, [], heading("STATES", width), *states]
        half = width // 2 + 2
        keys = [heading("KEYS", half - 2), *self._keys]
        return beside(keys, half, [heading("STATES", width - half), *states])
