"""`esmon run`. A module of that name would hide `esmon.cli.run`."""

import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from esmon.cli.options import NO_OPTIONS, RuleOptions
from esmon.cli.watch import NO_HOOKS, HookOptions, check_seconds
from esmon.errors import EsmonError


def run(
    logdir: Path,
    /,
    *command: Annotated[str, Parameter(json_list=False)],
    grace: float = 30,
    poll: float | None = None,
    hooks: HookOptions = NO_HOOKS,
    rule: RuleOptions = NO_OPTIONS,
) -> int:
    """Start a job that cannot be edited, and end it when the rule fires: esmon run LOGDIR -- COMMAND...

    Parameters
    ----------
    logdir
        The folder in or under which the job will log.
    command
        The job, after `--`. Its output and exit status pass through.
    grace
        Seconds for the job to honour the sentinel, and then between SIGINT, SIGTERM and SIGKILL.
    poll
        Look every so many seconds, and do without file notifications.
    """
    from esmon.control.mailbox import Mailbox
    from esmon.launch.child import Child
    from esmon.launch.lookout import Lookout
    from esmon.launch.ownership import Ownership
    from esmon.launch.supervisor import Supervisor
    from esmon.monitor.live import Monitor
    from esmon.report.outlet import Outlet

    if not command:
        raise EsmonError("no command to run: esmon run LOGDIR -- COMMAND...")
    if logdir.is_file():
        raise EsmonError(f"{logdir} is a file; name the folder in which the job will log")
    check_seconds("grace", grace, zero=True)
    check_seconds("poll", poll)
    base, overrides = rule.with_settings([logdir])
    if not (mailbox := Mailbox(logdir)).read().card:  # a job with a card knows best what is stale
        with suppress(OSError):
            mailbox.remove_request()

    ownership = Ownership(logdir)
    with closing(Outlet(sys.stderr, "esmon: ")) as outlet:
        with hooks.opened() as opened:
            lookout = Lookout(
                logdir,
                lambda: Monitor([logdir], base, True, poll, overrides, opened, ownership.owns),
                outlet.say,
            )
            ownership.begin(lookout.snapshot)
            with Child(command) as child:
                supervisor = Supervisor(child, lookout, ownership, grace, outlet.say)
                lookout.start()
                status = supervisor.run()
        for problem in opened.problems if opened else ():
            if problem not in lookout.snapshot.problems:
                outlet.say(f"problem: {problem.path}: {problem.message}")
    return status
