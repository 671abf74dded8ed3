"""`esmon watch`, which is also `esmon PATH...`."""

from argparse import ArgumentParser, Namespace

from esmon.cli import display, hooks, options, signals

SUMMARY = "Watch running jobs. This is what `esmon PATH...` does."
EXAMPLES = (
    "esmon runs",
    "esmon runs --auto-stop --patience 5",
    "esmon runs --auto-stop --plain --on-stop ./alert.sh",
)


def declare(parser: ArgumentParser) -> None:
    options.add_paths(parser, "Log folders or files. Runs that appear later are found too.")
    add = parser.add_argument
    add(
        "--auto-stop",
        action="store_true",
        help="Ask a job to stop when the rule fires. Without it, nothing is written.",
    )
    add("--plain", action="store_true", help="Print one line an event, in place of the dashboard.")
    options.add_ascii(parser)
    options.add_poll(parser)
    options.add_rule(parser)
    hooks.declare(parser)


def run(given: Namespace) -> int | None:
    from esmon.monitor.live import Monitor

    base, overrides = options.rules(given, given.paths)
    with hooks.opened(given) as opened, signals.unwinding():
        monitor = Monitor(given.paths, base, given.auto_stop, given.poll, overrides, opened)
        title = " ".join(map(str, given.paths))
        return display.show(monitor, title, given.plain, given.ascii, has_hooks=bool(opened))
