"""A run in words: what was found, what the job has said, and who decided what."""

import time
from collections.abc import Mapping
from contextlib import suppress

from rich.segment import Segment
from rich.style import Style

from esmon.control.mailbox import Stage
from esmon.control.messages import Entry
from esmon.monitor.snapshot import RunSnapshot
from esmon.report.text import number
from esmon.tui.facts import setting
from esmon.tui.line import Line, flow, join, shorten, tabulate, text, wrap
from esmon.tui.look import ACCENT, BOLD, DIM, GOOD, PLAIN, SECOND, WARNING, badge

STAGES = {Stage.REQUESTED: 1, Stage.SEEN: 2, Stage.STOPPED: 3, Stage.RESTORED: 3}
UNJUDGED = ("no_validation", "test_only")  # findings that say why nothing is judged
MOST_ENTRIES = 200


def caption(run: RunSnapshot, width: int) -> Line:
    parts = [text(shorten(run.run.name, width // 2), BOLD), [badge(run.state)]]
    parts += [text("exempt from auto-stop", SECOND + BOLD)] if run.exempt else []
    return join([*parts, text(run.why)], "  ")


def notes(run: RunSnapshot, width: int) -> list[Line]:
    """Most important first, since only some may fit."""
    verdict, receipt = run.verdict, run.mail.receipt
    labelled: list[tuple[str, Style, Line]] = []
    if receipt and receipt.restored_step is not None:
        scores = {receipt.metric or "value": receipt.restored_value}
        scores |= {name if "test" in name else f"test {name}": value for name, value in receipt.test.items()}
        parts = [f"{name} {number(value)}" for name, value in scores.items() if value is not None]
        labelled.append(("restored", GOOD, text(" · ".join([f"step {receipt.restored_step}", *parts]))))
    elif stage := run.mail.stage:
        labelled.append(("stop", SECOND, _stages(stage)))
    if verdict.refusal and not any(finding.code in UNJUDGED for finding in verdict.findings):
        labelled.append(("not judged", WARNING, text(verdict.refusal)))
    if verdict.standing and not receipt:  # a job that has ended has nothing to wait for
        labelled += [(hold.name, WARNING, text(hold.phrase)) for hold in verdict.standing.holds]
    labelled += [(f.code, WARNING, text(f.message)) for f in verdict.findings]
    if metric := verdict.metric:
        better = "lower" if metric.mode == "min" else "higher"
        terms = f"{metric.name}, {better} is better ({metric.why}); {run.rule}"
        labelled.append(("judged by", DIM, text(terms, DIM)))
    return [
        line
        for label, style, words in labelled
        for line in wrap([*text(label, style + BOLD), *text(": ", DIM), *words], width, indent=2)
    ]


def journal(run: RunSnapshot) -> list[Line]:
    """The newest first."""
    return tabulate([_entry(entry) for entry in run.mail.journal[: -MOST_ENTRIES - 1 : -1]])


def settings(hyperparameters: Mapping[str, str | float | bool], width: int) -> list[Line]:
    pairs = sorted(hyperparameters.items())
    return flow([[*text(f"{name} ", DIM), *text(setting(value))] for name, value in pairs], width)


def at_most(lines: list[Line], most: int) -> list[Line]:
    if len(lines) > most > 0:
        *start, (words, style, _) = lines[most - 1]
        return [*lines[: most - 1], [*start, Segment(words.rstrip(), style), Segment(" …", DIM)]]
    return lines[: max(most, 0)]


def _stages(stage: Stage) -> Line:
    ending = "ended, nothing restored" if stage is Stage.STOPPED else "restored"
    names = ("requested", "seen by the job", ending)
    parts = [
        text(f"✓ {name}", BOLD) if at < STAGES[stage] else text(f"○ {name}", DIM)
        for at, name in enumerate(names)
    ]
    return join(parts, " → ")


def _entry(entry: Entry) -> list[Line]:
    when = ""
    with suppress(OverflowError, OSError, ValueError):  # anyone can write a journal
        when = time.strftime("%d %b %H:%M", time.localtime(entry.time)) if entry.time else ""
    event = [*text(entry.event or "?", ACCENT), *text("" if entry.step is None else f" @ {entry.step:,}")]
    cause = "; ".join(filter(None, (entry.evidence, entry.rule)))
    parts = [text(words, style) for words, style in ((cause, PLAIN), (entry.who, DIM)) if words]
    return [text(when, DIM), event, join(parts, "  ")]
