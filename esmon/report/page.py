"""An audit as one HTML page, which loads nothing and runs nothing."""

from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files

from esmon.monitor.account import Account
from esmon.monitor.audit import Audit
from esmon.report import wording
from esmon.report.svg import chart
from esmon.report.text import count, printable

_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>esmon audit</title>"""


def as_page(audit: Audit, cost_per_hour: float | None = None) -> Iterator[str]:
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    yield f"{_HEAD}<style>{style}</style></head><body><h1>esmon audit</h1>"
    yield f'<p class="note"><code>{_text(wording.command(audit))}</code></p>'
    yield f"<section><ul>{_each('li', wording.totals(audit, cost_per_hour))}</ul></section>"
    yield f"<section><table><tr>{_each('th', wording.HEADINGS)}</tr>"
    for number, account in enumerate(audit.accounts):
        name, *cells = wording.row(account)
        yield f'<tr><td><a href="#run{number}">{_text(name)}</a></td>{_each("td", cells)}</tr>'
    yield f'</table></section><div class="note">{_each("p", wording.caveats(audit))}</div>'
    if audit.problems:
        lines = (f"{problem.path}: {problem.message}" for problem in audit.problems)
        title = count(len(audit.problems), "problem")
        yield f"<section><h2>{title}</h2><ul>{_each('li', lines)}</ul></section>"
    for number, account in enumerate(audit.accounts):
        yield f'<section class="run" id="run{number}"><h2>{_text(account.name)}</h2>'
        yield f'<div class="charts">{"".join(_charts(account))}</div><dl>'
        for label, text in wording.facts(account, audit, cost_per_hour):
            yield f"<dt>{label}</dt><dd>{_text(text)}</dd>"
        for code, text in wording.findings(account):
            yield f'<dt class="finding">{code}</dt><dd>{_text(text)}</dd>'
        yield f'<dt>read from</dt><dd class="note">{_text(", ".join(account.files))}</dd></dl></section>'
    yield "</body></html>"


def _charts(account: Account) -> Iterator[str]:
    verdict, by_name = account.verdict, {sketch.name: sketch for sketch in account.sketches}
    stop = verdict.stop.step if verdict.stop else None
    if verdict.metric and verdict.metric.name in by_name:
        yield chart([(by_name[verdict.metric.name], "metric")], verdict.best, stop)
    styles = {verdict.training_loss: "training", verdict.validation_loss: "validation"}
    losses = [(by_name[name], style) for name, style in styles.items() if name in by_name]
    if losses and not (verdict.metric and len(by_name) == 1):
        yield chart(losses, None, stop)


def _each(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{_text(text)}</{tag}>" for text in texts)


def _text(text: str) -> str:
    return escape(printable(text))
