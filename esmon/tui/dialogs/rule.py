"""The rule's editor: every verdict that a change would alter shows before it is applied."""

from collections.abc import Callable, Sequence
from functools import partial

from esmon.errors import EsmonError
from esmon.monitor.snapshot import RunSnapshot
from esmon.report.text import count
from esmon.settings import Rule
from esmon.tui.desk import Desk, Shell
from esmon.tui.dialogs.dialog import MOST_LISTED, Dialog, rest
from esmon.tui.dialogs.preview import Preview
from esmon.tui.feed import Source
from esmon.tui.keys import Field, Key
from esmon.tui.line import Line, beside, gap, heading, shorten, tabulate, text, wrap
from esmon.tui.look import ACCENT, BAD, BOLD, DIM, badge
from esmon.vocabulary import role_of

# Each setting: what it means, what shows while it is blank, and the values that the arrows step through.
SETTINGS: dict[str, tuple[str, str, Sequence[str]]] = {
    "patience": ("Evaluations in a row without an improvement.", "auto", ["", *map(str, range(1, 1000))]),
    "min_delta": (
        "The least gain that counts: 0.001, or 0.1% of the best.",
        "default",
        ["", "0", "0.01%", "0.1%", "0.5%", "1%", "2%", "5%"],
    ),
    "warmup": ("First evaluations that use up no patience.", "0", ["", *map(str, range(1, 1000))]),
    "metric": ("The series to judge.", "automatic", [""]),
    "mode": ("Whether lower or higher is better.", "by its name", ["", "min", "max"]),
    "test_is_validation": ("Allow judging by a test-set metric.", "false", ["", "true"]),
    "like": (
        "Reproduce a framework's own stop and best.",
        "esmon",
        ["", "keras", "lightning", "transformers"],
    ),
    "on_plateau": ("When the rule fires: stop, or cut the learning rate first.", "stop", ["", "cut-lr"]),
    "lr_factor": ("What each cut multiplies the rate by.", "0.5", ["0.1", "0.2", "0.3", "", "0.7"]),
    "lr_floor": ("The share of the rate at which cutting ends.", "1/1024", ["1/10000", "", "1/100", "1/10"]),
}
LEFT_ROWS = 5
MOST_SEARCHED = 50  # runs, for the names of metrics


def typed(rule: Rule) -> dict[str, str]:
    """The settings that are not the defaults, as one would type them."""
    changed = {name: value for name, value in vars(rule).items() if value != getattr(Rule, name)}
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in changed.items()
    }


class RuleEditor(Dialog):
    title, width = "The rule", 110
    field: Field

    def __init__(
        self, desk: Desk, source: Source, shell: Shell, apply: Callable[[Rule, bool], object]
    ) -> None:
        """`apply` is told the rule, and whether to save it."""
        super().__init__(desk)
        self._shell, self._apply, self._preview = shell, apply, Preview(desk, source)
        self._given = typed(source.rule)
        self._fields = {name: Field(self._given.get(name, "")) for name in SETTINGS}
        self._name = "patience"
        self.field = self._fields[self._name]
        self._present = source.rule
        self._rule: Rule | None = source.rule
        self._error = ""
        self.room = len(desk.snapshot.runs) + 1
        self._changes: list[tuple[RunSnapshot, RunSnapshot]] | None = []

    def update(self) -> None:
        given = self._given | {name: field.text.strip() for name, field in self._fields.items()}
        try:
            self._rule = self._shell.parse({name: value for name, value in given.items() if value})
        except EsmonError as error:
            self._rule, self._error, self._changes = None, str(error), None
            return
        after = self._preview.of(self._rule) if self._rule != self._present else ()
        before = {run.run.name: run for run in self._preview.present}
        pairs = ((before.get(run.run.name, run), run) for run in after or ())
        self._changes = None if after is None else [(a, b) for a, b in pairs if _outcome(a) != _outcome(b)]

    def head(self, width: int) -> list[Line]:
        def block(names: list[str]) -> list[Line]:
            return tabulate([[self._label(name), self._value(name)] for name in names])

        names = list(SETTINGS)
        lines = beside(block(names[:LEFT_ROWS]), width // 2, block(names[LEFT_ROWS:]))
        lines.append([gap(1), *text(SETTINGS[self._name][0], DIM)])
        total = count(len(self.desk.snapshot.runs), "verdict")
        title = f"{len(self._changes):,} of {total} would change" if self._changes else "verdicts"
        return [*lines, heading(title.upper(), width)]

    def body(self, width: int) -> list[Line]:
        if self._rule is None:
            lines = wrap(text(self._error, BAD + BOLD), width)
        elif not self._changes:
            lines = [text("Judging…" if self._changes is None else "No verdict would change.", DIM)]
        else:
            titles = [text(title, DIM + BOLD) for title in ("RUN", "STATE", "FIRES @", "BEST @", "PATIENCE")]
            # The runs that would be stopped come first.
            changes = sorted(self._changes, key=lambda pair: not (pair[1].alive and pair[1].verdict.due))
            rows = [_row(*pair, width) for pair in changes[:MOST_LISTED]]
            lines = tabulate([titles, *rows]) + rest(len(changes))
        return lines

    def keys(self) -> list[Key]:
        keys = [Key("enter", partial(self._finish, False), hint="apply")]
        if self._shell.save:
            keys.append(Key("ctrl+s", partial(self._finish, True), hint="and save"))
        return [
            *keys,
            Key("up shift+tab", partial(self._move, -1), hint="setting"),
            Key("down tab", partial(self._move, 1), hint="setting"),
            Key("left", partial(self._step, -1), hint="value"),
            Key("right", partial(self._step, 1), hint="value"),
            Key("escape", self.desk.close, hint="cancel"),
            *super().keys(),
        ]

    def _label(self, name: str) -> Line:
        label = name.replace("_", "-")
        return text(f"▸{label}", ACCENT + BOLD) if name == self._name else text(f" {label}")

    def _value(self, name: str) -> Line:
        field = self._fields[name]
        line = field.line if field is self.field else text(field.text)
        return [*line, *text("" if field.text else SETTINGS[name][1], DIM)]

    def _move(self, rows: int) -> None:
        names = list(SETTINGS)
        self._name = names[(names.index(self._name) + rows) % len(names)]
        self.field = self._fields[self._name]

    def _step(self, by: int) -> None:
        choices = list(SETTINGS[self._name][2])
        if self._name == "metric":
            names = {name for run in self.desk.snapshot.runs[:MOST_SEARCHED] for name in run.run.series}
            choices += sorted(names, key=lambda name: (role_of(name).split != "val", name))
        at = choices.index(self.field.text if self.field.text in choices else "")
        self.field.text = choices[min(max(at + by, 0), len(choices) - 1)]

    def _finish(self, save: bool) -> None:
        if self._rule is not None:
            self.desk.close()
            self._apply(self._rule, save)


def _outcome(run: RunSnapshot) -> tuple[object, ...]:
    verdict = run.verdict
    metric = verdict.metric and (verdict.metric.name, verdict.metric.mode)
    return run.state, verdict.stop and verdict.stop.step, verdict.best and verdict.best.step, metric


def _row(before: RunSnapshot, after: RunSnapshot, width: int) -> list[Line]:
    def cells(run: RunSnapshot) -> list[Line]:
        stop, best, standing = run.verdict.stop, run.verdict.best, run.verdict.standing
        return [
            [badge(run.state)],
            text(f"{stop.step:,}" if stop else "never"),
            text(f"{best.step:,}" if best else "none"),
            text(f"{standing.waited}/{standing.patience}" if standing else "none"),
        ]

    def change(old: Line, new: Line) -> Line:
        return text(new[0].text, DIM) if old == new else [*text(f"{old[0].text} → ", DIM), *new]

    name = text(shorten(after.run.name, width // 4), BOLD)
    return [name, *map(change, cells(before), cells(after), strict=True)]
