"""What the user can do to jobs, and to the rule that stops them."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING

from esmon.monitor.history import may_go_on
from esmon.monitor.snapshot import RunSnapshot
from esmon.report.text import count
from esmon.settings import Rule
from esmon.tui.bars import switch
from esmon.tui.desk import Desk, Shell
from esmon.tui.dialogs.confirm import ConfirmQuit, ConfirmRule, ConfirmStop
from esmon.tui.dialogs.rule import RuleEditor
from esmon.tui.facts import is_due
from esmon.tui.feed import Source
from esmon.tui.keys import Key
from esmon.tui.line import Line

if TYPE_CHECKING:
    from esmon.monitor.live import Monitor


class Acts:
    """Those that suit any source: editing the rule, and leaving."""

    come_first = False  # whether their hints go before those of a run's page

    def __init__(self, desk: Desk, source: Source, shell: Shell) -> None:
        self.desk, self._source, self._shell = desk, source, shell

    def keys(self, targets: list[RunSnapshot]) -> list[Key]:
        editor = partial(RuleEditor, self.desk, self._source, self._shell, self._apply)
        return [Key("r", lambda: self.desk.open(editor()), "edit the rule", "rule")]

    def corner(self) -> Line:
        """For the top bar."""
        return switch(self._source.armed)

    def leave(self, quit_now: Callable[[], object]) -> None:
        if self._source.armed:
            self.desk.open(ConfirmQuit(self.desk, quit_now, self.command(self._source.rule)))
        else:
            quit_now()

    def command(self, rule: Rule) -> str | None:
        return self._shell.command(rule) if self._shell.command else None

    def _apply(self, rule: Rule, save: bool) -> None:
        def applied(_: None) -> None:
            saved = f", and saved in {self._shell.save(rule)}" if save and self._shell.save else ""
            self.desk.say(f"the rule is now {rule}{saved}")

        def use() -> None:
            self.desk.expect(self._source.use(rule), applied)

        if self._source.armed and rule != self._source.rule:
            self.desk.open(ConfirmRule(self.desk, self._source, rule, use, None))
        else:
            use()


class LiveActs(Acts):
    def __init__(self, desk: Desk, monitor: Monitor, shell: Shell) -> None:
        super().__init__(desk, monitor, shell)
        self._monitor = monitor

    def keys(self, targets: list[RunSnapshot]) -> list[Key]:
        keys = []
        if targets:
            is_asked = any(run.mail.request for run in targets)
            keys = [
                Key("s", partial(self._stop, targets), "stop, after a confirmation", "stop"),
                Key("u", partial(self._cancel, targets), "take a stop request back", "undo" * is_asked),
                Key("x", partial(self._exempt, targets), "exempt from auto-stop, or not"),
            ]
        arm = Key("a", self._switch, "turn auto-stop on or off", "disarm" if self._monitor.armed else "arm")
        return [*keys, arm, *super().keys(targets)]

    def _stop(self, targets: list[RunSnapshot]) -> None:
        names = [run.run.name for run in targets if may_go_on(run.mail)]
        if not names:
            self.desk.say("already ended")
            return
        self.desk.open(ConfirmStop(self.desk, names, partial(self._order_each, self._monitor.stop, names)))

    def _cancel(self, targets: list[RunSnapshot]) -> None:
        asked = [run for run in targets if run.mail.request] or targets[:1]
        self._order_each(self._monitor.cancel, [run.run.name for run in asked])

    def _order_each(self, order: Callable[[str], Future[str]], names: list[str]) -> None:
        outcomes: Counter[str] = Counter()

        def report(outcome: str) -> None:
            outcomes[outcome] += 1
            tally = "; ".join(f"{count(times, 'run')}: {what}" for what, times in outcomes.items())
            self.desk.say(tally if len(names) > 1 else f"{names[0]}: {outcome}")

        for name in names:
            self.desk.expect(order(name), report)

    def _exempt(self, targets: list[RunSnapshot]) -> None:
        exempt = not all(run.exempt for run in targets)

        def change() -> None:
            for run in targets:
                self.desk.expect(self._monitor.exempt(run.run.name, exempt))
            who = count(len(targets), "run") if len(targets) > 1 else targets[0].run.name
            self.desk.say(f"{who}: {'exempt from' if exempt else 'back under'} auto-stop")

        due = [run.run.name for run in targets if is_due(run)]
        if due and not exempt and self._monitor.armed:
            self.desk.open(ConfirmStop(self.desk, due, change, "Without the exemption, these stop now"))
        else:
            change()

    def _switch(self) -> None:
        monitor = self._monitor

        def turn(on: bool) -> None:
            remark = f"auto-stop is {'on' if on else 'off'}"
            self.desk.expect(monitor.arm(on), lambda _: self.desk.say(remark))

        if monitor.armed:
            turn(False)
        else:
            command = self.command(monitor.rule)
            self.desk.open(ConfirmRule(self.desk, monitor, None, partial(turn, True), command))
