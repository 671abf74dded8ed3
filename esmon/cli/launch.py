"""`esmon run`: a job that knows nothing of esmon, under the rule."""

import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from contextlib import closing, suppress

from esmon.cli import amounts, hooks, options
from esmon.errors import EsmonError

SUMMARY = "Start a job that cannot be edited, and end it when the rule fires."
EXAMPLES = ("esmon run lightning_logs --patience 10 -- python train.py",)


def declare(parser: ArgumentParser) -> None:
    options.add_logdir(parser, "The folder in or under which the job will log.")
    parser.usage = "%(prog)s LOGDIR [OPTIONS] -- COMMAND..."
    add = parser.add_argument
    add(
        "command",
        metavar="COMMAND",
        nargs=REMAINDER,
        help="The job. Its output and exit status pass through.",
    )
    add(
        "--grace",
        metavar="SECONDS",
        type=amounts.seconds,
        default=30,
        help="How long the job has to honour the sentinel, and then between SIGINT, SIGTERM and SIGKILL. "
        "Default: %(default)s.",
    )
    options.add_poll(parser)
    options.add_rule(parser)
    hooks.declare(parser)


def run(given: Namespace) -> int:
    from esmon.control.mailbox import Mailbox
    from esmon.launch.child import Child
    from esmon.launch.lookout import Lookout
    from esmon.launch.ownership import Ownership
    from esmon.launch.supervisor import Supervisor
    from esmon.monitor.live import Monitor
    from esmon.report.outlet import Outlet

    logdir = given.logdir
    if not given.command:
        raise EsmonError("no command to run: esmon run LOGDIR -- COMMAND...")
    if logdir.is_file():
        raise EsmonError(f"{logdir} is a file; name the folder in which the job will log")
    base, overrides = options.rules(given, [logdir])
    if not (mailbox := Mailbox(logdir)).read().card:  # a job with a card knows best what is stale
        with suppress(OSError):
            mailbox.remove_request()

    ownership = Ownership(logdir)
    with closing(Outlet(sys.stderr, "esmon: ")) as outlet:
        with hooks.opened(given) as opened:
            lookout = Lookout(
                logdir,
                lambda: Monitor([logdir], base, True, given.poll, overrides, opened, ownership.owns),
                outlet.say,
            )
            ownership.begin(lookout.snapshot)
            with Child(given.command) as child:
                supervisor = Supervisor(child, lookout, ownership, given.grace, outlet.say)
                lookout.start()
                status = supervisor.run()
        for problem in opened.problems if opened else ():
            if problem not in lookout.snapshot.problems:
                outlet.say(f"problem: {problem.path}: {problem.message}")
    return status
