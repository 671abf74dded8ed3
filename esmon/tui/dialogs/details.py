"""All that is known of one run, in words."""

from concurrent.futures import ThreadPoolExecutor

from esmon.monitor.snapshot import RunSnapshot
from esmon.report.text import count
from esmon.tui.desk import Desk
from esmon.tui.dialogs.dialog import Dialog
from esmon.tui.line import Line, heading, text, wrap
from esmon.tui.look import DIM
from esmon.tui.run.notes import caption, journal, notes, settings


class Details(Dialog):
    title, width, opener = "Details", 120, "i"

    def __init__(self, desk: Desk, run: RunSnapshot) -> None:
        super().__init__(desk)
        self._run = run
        reader = ThreadPoolExecutor(1)  # hyper-parameters come from files
        self._settings = reader.submit(dict, run.run.hyperparameters)
        reader.shutdown(wait=False)
        desk.expect(self._settings)

    def update(self) -> None:
        name = self._run.run.name
        self._run = next((run for run in self.desk.snapshot.runs if run.run.name == name), self._run)

    def head(self, width: int) -> list[Line]:
        return [caption(self._run, width)]

    def body(self, width: int) -> list[Line]:
        run, card = self._run, self._run.mail.card
        facts = [str(run.run.path), count(run.run.points, "point"), f"{len(run.run.series):,} series"]
        if card:
            job = {"host": card.host, "pid": card.pid, "Slurm job": card.slurm_job}
            facts += [f"{name} {value}" for name, value in job.items() if value]
        sections = {
            "FINDINGS": notes(run, width),
            "JOURNAL": [line for entry in journal(run) for line in wrap(entry, width, indent=2)],
            "HYPER-PARAMETERS": settings(self._settings.result(), width) if self._settings.done() else [],
        }
        lines = wrap(text(" · ".join(facts), DIM), width)
        for title, section in sections.items():
            lines += [[], heading(title, width), *section] if section else []
        return lines
