"""The questions asked before anything that stops a job, or that ends the watch over one."""

from collections.abc import Callable, Sequence

from esmon.control.messages import Card
from esmon.monitor.snapshot import RunSnapshot, State
from esmon.report.text import count, number
from esmon.settings import Rule
from esmon.tui.desk import Desk
from esmon.tui.dialogs.dialog import MOST_LISTED, Dialog, rest
from esmon.tui.dialogs.preview import Preview
from esmon.tui.facts import is_due
from esmon.tui.feed import Source
from esmon.tui.keys import QUIT, Key
from esmon.tui.line import Line, gap, shorten, text, wrap
from esmon.tui.look import ACCENT, BAD, BOLD, DIM, GOOD, WARNING, badge


def consequences(runs: Sequence[RunSnapshot], width: int) -> list[Line]:
    """For each run, who would hear a stop and what it would keep."""
    lines = []
    for run in runs[:MOST_LISTED]:
        name = text(shorten(run.run.name, width // 2), BOLD)
        lines.append([*name, gap(2), badge(run.state), gap(2), *text(run.why, DIM)])
        lines += wrap([gap(2), *_listener(run), *text("; "), *_restores(run)], width, indent=2)
    return lines + rest(len(runs))


def _listener(run: RunSnapshot) -> Line:
    if not (card := run.mail.card):
        return text("nobody is listening, unless the job looks for STOP itself", WARNING + BOLD)
    if run.state is State.INTERRUPTED:
        return text("the job will stop if it is resumed", WARNING + BOLD)
    where = f" on {card.host}" if card.host else ""
    if run.alive:
        return text(f"the job{where} is listening", GOOD)
    return text(f"the job{where} has shown no sign of life", WARNING + BOLD)


def _restores(run: RunSnapshot) -> Line:
    """A job restores its own best, by the metric on its card, whatever esmon judges."""
    best, metric, card = run.best, run.verdict.metric, run.mail.card or Card()
    if card.metric and metric and (card.metric != metric.name or card.mode not in (None, metric.mode)):
        return text(f"it restores its own best by {card.metric}, not by the rule's {metric.name}", WARNING)
    if not best or not metric:
        return text("there is no best step yet", WARNING)
    step = [*text(f"step {best.step:,}", BOLD), *text(f" ({metric.name} {number(best.value)})")]
    if card.metric:
        return [*text("it restores "), *step]
    return [*text("it may restore nothing, and its best is "), *step]


def _would_stop_if_alive(run: RunSnapshot) -> bool:
    return bool(run.verdict.due) and not (run.alive or run.exempt or run.mail.receipt or run.mail.stage)


class Confirmation(Dialog):
    """Only `y` agrees: Enter is pressed too easily."""

    style, verb, agreeing = BAD, "", "y"

    def __init__(self, desk: Desk, then: Callable[[], object], command: str | None = None) -> None:
        """`command` is offered as the way to keep auto-stop going."""
        super().__init__(desk)
        self._then, self._command = then, command

    @property
    def is_ready(self) -> bool:
        return True

    def foot(self, width: int) -> list[Line]:
        if self._command is None:
            return []
        words = "Auto-stop ends with this terminal. This command outlives it:"
        lines = [[], *wrap(text(words), width), *wrap(text(self._command, ACCENT + BOLD), width)]
        if exempt := sum(run.exempt for run in self.desk.snapshot.runs):
            lines += wrap(text(f"That command exempts no run; {exempt:,} exempt here.", WARNING), width)
        return lines

    def keys(self) -> list[Key]:
        keys = [Key(self.agreeing, self._agree, hint=self.verb)] if self.is_ready else []
        keys += [Key("c", self._copy, hint="copy the command")] if self._command else []
        return [*keys, Key("escape n", self.desk.close, hint="cancel"), *super().keys()]

    def _agree(self) -> None:
        self.desk.close()
        self._then()

    def _copy(self) -> None:
        self.desk.copy_to_clipboard(self._command or "")
        self.desk.say("sent to the terminal's clipboard")


class ConfirmStop(Confirmation):
    verb = "stop"

    def __init__(self, desk: Desk, names: list[str], then: Callable[[], object], title: str = "") -> None:
        super().__init__(desk, then)
        self._names = set(names)
        self.title = title or f"Stop {count(len(names), 'run')}?"

    def body(self, width: int) -> list[Line]:
        return consequences([run for run in self.desk.snapshot.runs if run.run.name in self._names], width)


class ConfirmRule(Confirmation):
    """Before a rule gets the power to stop jobs: by arming, or by a change while armed."""

    def __init__(
        self, desk: Desk, source: Source, rule: Rule | None, then: Callable[[], object], command: str | None
    ) -> None:
        """With no `rule`, it is for arming under whichever is in force."""
        super().__init__(desk, then, command)
        self.title = "Apply this rule, with auto-stop on?" if rule else "Turn auto-stop on?"
        self.verb = "apply" if rule else "turn it on"
        self._source, self._new, self._preview = source, rule, Preview(desk, source)
        self._runs: tuple[RunSnapshot, ...] | None = None
        self._due: list[RunSnapshot] = []

    @property
    def is_ready(self) -> bool:
        return self._runs is not None

    @property
    def _rule(self) -> Rule:
        return self._new or self._source.rule

    def update(self) -> None:
        self._runs = self._preview.of(self._rule)
        self._due = [run for run in self._runs or () if is_due(run) and not run.exempt]

    def head(self, width: int) -> list[Line]:
        lines = [*wrap([*text("The rule: ", DIM), *text(str(self._rule))], width), []]
        if self._runs is None:
            return [*lines, text("Still reading…" if self.desk.snapshot.loading else "Judging…", DIM)]
        if not self._due:
            return [*lines, text("No run would stop now.", GOOD + BOLD)]
        does = "stop, or have the rate cut," if self._rule.on_plateau == "cut-lr" else "stop"
        return [*lines, text(f"{count(len(self._due), 'run')} would {does} now:", BAD + BOLD)]

    def body(self, width: int) -> list[Line]:
        lines = consequences(self._due, width)
        if quiet := list(filter(_would_stop_if_alive, self._runs or ())):
            names = ", ".join(run.run.name for run in quiet[:8]) + ", …" * (len(quiet) > 8)
            words = f"A sign of life would stop {count(len(quiet), 'quiet run')} too: {names}"
            lines += wrap(text(words, WARNING), width)
        return lines


class ConfirmQuit(Confirmation):
    title, verb, style, agreeing = "Quit, and end auto-stop?", "quit", WARNING, f"y q {QUIT}"

    def body(self, width: int) -> list[Line]:
        live = count(sum(run.alive for run in self.desk.snapshot.runs), "live run")
        return wrap(text(f"Jobs carry on, and esmon will stop none of them. It is watching {live}."), width)
