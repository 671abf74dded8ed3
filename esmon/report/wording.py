"""An audit in sentences, which the table and the page share."""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime

from esmon.control.messages import Entry
from esmon.monitor.account import Account, Effort, Loss
from esmon.monitor.audit import Audit
from esmon.report.text import count, duration, number
from esmon.settings import Rule

HEADINGS = ("RUN", "METRIC", "BEST", "AT STEP", "STOP AT", "SAVES", "FINDINGS")
OPTIMISM = "A best validation score is optimistic, as it was picked for being the best. Report a test score."
L2_GUIDE = (
    "The L2 strength is 1/Σ(learning rate) up to the best step: a rough guide, for plain gradient descent."
)
L2_BY_EPOCH = ", divided by the batches in an epoch if the steps count epochs"
JOURNAL_LINES = 12


def row(account: Account) -> tuple[str, ...]:
    verdict = account.verdict
    metric, best = verdict.metric, verdict.best
    return (
        account.name,
        f"{metric.name} ({metric.mode})" if metric else "-",
        number(best.value) if best else "-",
        str(best.step) if best else "-",
        str(verdict.stop.step) if verdict.stop else "-",
        f"{account.saved.steps / account.spent.steps:.0%}" if account.saved.steps else "-",
        ", ".join(finding.code for finding in verdict.findings),
    )


def facts(account: Account, audit: Audit, cost_per_hour: float | None) -> Iterator[tuple[str, str]]:
    """Each with its label."""
    verdict = account.verdict
    best, standing, receipt = verdict.best, verdict.standing, account.receipt
    if verdict.refusal:
        yield "not judged", verdict.refusal
    if account.rule != audit.rule:
        yield "rule", shlex.join(flags(account.rule)) or str(account.rule)
    if verdict.stop:
        yield "stop", f"at step {verdict.stop.step}: {verdict.stop.reason}"
    elif standing:
        held = "; held: " + ", ".join(hold.phrase for hold in standing.holds) if standing.holds else ""
        yield "stop", f"never, in {count(verdict.evaluations, 'evaluation')}{held}"
    if best and standing and verdict.metric:
        last = f"; the last weights have {number(standing.latest.value)}" if standing.latest != best else ""
        loses = _by(account.last_loses, "worse")
        yield "restore", f"step {best.step}, with {verdict.metric.name} {number(best.value)}{last}{loses}"
    if account.saved.steps:
        yield "saves", _effort(account.saved, account.spent, cost_per_hour)
    if later := account.later_best:
        yield "gives up", f"{number(later.value)} at step {later.step}{_by(account.gave_up, 'better')}"
    if account.test:
        scores = (f"{name} {'-' if value is None else number(value)}" for name, value in account.test.items())
        whose = "as last logged" if account.test_step is None else f"weights of step {account.test_step}"
        yield "test", f"{', '.join(scores)} ({whose})"
    if account.l2:
        yield "like L2", f"about {account.l2:.2g}{L2_BY_EPOCH if account.l2_counts_evaluations else ''}"
    if receipt:
        restored = "nothing" if receipt.restored_step is None else f"step {receipt.restored_step}"
        at = "" if receipt.last_step is None else f" at step {receipt.last_step}"
        yield "the job", f"{receipt.state or 'ended'}{at}, and restored {restored}"
    if (earlier := len(account.journal) - JOURNAL_LINES) > 0:
        yield "journal", f"{earlier:,} earlier, which --json lists"
    yield from (("journal", _entry(entry)) for entry in account.journal[-JOURNAL_LINES:])


def findings(account: Account) -> Iterator[tuple[str, str]]:
    for finding in account.verdict.findings:
        yield finding.code, ("" if finding.step is None else f"step {finding.step}: ") + finding.message


def totals(audit: Audit, cost_per_hour: float | None) -> Iterator[str]:
    yield f"The rule stops {audit.stopped:,} of {count(len(audit.accounts), 'run')}."
    if audit.saved.steps:
        yield f"That saves {_effort(audit.saved, audit.spent, cost_per_hour)}."
    if untimed := sum(each.saved.steps > 0 and each.saved.seconds is None for each in audit.accounts):
        yield f"No time is counted for {count(untimed, 'stopped run')} whose log has no clock."
    if regrets := audit.regrets:
        yield f"{count(len(regrets), 'run')} improved after the stop, by up to {share(max(regrets))}."
    elif audit.stopped:
        yield "No run improved after its stop."
    if losses := audit.last_losses:
        runs, mean = count(len(losses), "run"), share(sum(losses) / len(losses))
        yield f"In {runs} the last weights are worse than the best, by {mean} on average."


def caveats(audit: Audit) -> Iterator[str]:
    if any(account.verdict.best for account in audit.accounts):
        yield OPTIMISM
    if any(account.l2 for account in audit.accounts):
        yield L2_GUIDE


def command(audit: Audit) -> str:
    """What repeats the audit, overrides by run pattern aside."""
    paths = (f"./{path}" if str(path).startswith("-") else str(path) for path in audit.paths)
    return shlex.join(["esmon", "audit", *paths, *flags(audit.rule)])


def flags(rule: Rule) -> Iterator[str]:
    for name, value in vars(rule).items():
        if name == "patience" or value != getattr(Rule, name):
            yield f"--{name.replace('_', '-')}"
            if value is not True:
                yield str(value)


def cost(effort: Effort, per_hour: float | None) -> float | None:
    return None if per_hour is None or effort.seconds is None else effort.seconds / 3600 * per_hour


def share(part: float) -> str:
    return f"{part * 100:.0f}%" if part >= 0.1 else f"{part * 100:.2g}%"


def _effort(saved: Effort, spent: Effort, cost_per_hour: float | None) -> str:
    time = "" if saved.seconds is None else f", {duration(saved.seconds)}"
    money = "" if (amount := cost(saved, cost_per_hour)) is None else f", worth {amount:,.2f}"
    return f"{saved.steps:,} of {count(spent.steps, 'step')} ({saved.steps / spent.steps:.0%}){time}{money}"


def _by(loss: Loss | None, word: str) -> str:
    return f", {word} by {number(loss.amount)} ({share(loss.share)})" if loss and loss.amount > 0 else ""


def _entry(entry: Entry) -> str:
    words = entry.event or "?"
    if entry.time is not None and 0 < entry.time < 1e11:
        words = f"{datetime.fromtimestamp(entry.time, UTC):%Y-%m-%d %H:%M:%S} UTC {words}"
    parts = {" at step {}": entry.step, " by {}": entry.who, " ({})": entry.rule, ": {}": entry.evidence}
    return words + "".join(form.format(part) for form, part in parts.items() if part is not None)
