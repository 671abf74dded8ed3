"""What a run's journal says of the requests that were made of it."""

from collections.abc import Iterator, Sequence

from esmon.control.mailbox import Mail, Stage
from esmon.control.messages import Entry


def without_job(mail: Mail) -> Mail:
    """Less what an earlier job left, and what was asked of that job."""
    request = mail.request if mail.request and mail.request.attempt is None else None
    return Mail(request=request, journal=mail.journal, problems=mail.problems)


def may_go_on(mail: Mail) -> bool:
    """A job that was interrupted may be waiting in a queue."""
    return not mail.receipt or mail.receipt.state == "interrupted"


def open_request(mail: Mail) -> Entry | None:
    """The entry that began the stop now under way, or honoured. A person who seconds it begins no other."""
    opened = None
    for entry in _of_attempt(mail, mail.journal):
        if entry.event == "requested" and (opened is None or entry.step is not None):
            opened = entry
        elif entry.event in ("cancelled", "declined") or (entry.event == "stopped" and not mail.receipt):
            opened = None
    return opened if mail.stage else None


def is_seen(mail: Mail) -> bool:
    """`esmon run` answers for a job that has no card, in the journal alone."""
    last = next((entry for entry in reversed(mail.journal) if entry.event != "hook"), None)
    answered = last and last.event == "seen" and last.attempt is None
    return mail.stage is Stage.SEEN or bool(mail.stage is Stage.REQUESTED and answered)


def last_firing(mail: Mail, journal: Sequence[Entry]) -> int | None:
    """The step at which the rule last asked for a stop."""
    asked = [e.step for e in _of_attempt(mail, journal) if e.event == "requested" and e.step is not None]
    return asked[-1] if asked else None


def is_resumed_blindly(mail: Mail) -> bool:
    """Whether someone resumed the job after a stop, and it did not say from which step."""
    start = next((e for e in _of_attempt(mail, mail.journal) if e.event == "started"), None)
    is_blind = start is not None and start.evidence == "resumed" and start.step is None
    return is_blind and any(entry.event == "stopped" for entry in mail.journal)


def _of_attempt(mail: Mail, journal: Sequence[Entry]) -> Iterator[Entry]:
    return (entry for entry in journal if entry.attempt == mail.attempt)
