"""A run that resumes in a new folder takes its past along: best weights, log, rate cuts and how it ended."""

import os
import shutil
from functools import partial
from pathlib import Path

from esmon.control.files import Folder, is_absent
from esmon.control.mailbox import Mailbox
from esmon.control.messages import Receipt
from esmon.keeper.best import Best, Weights
from esmon.keeper.claim import refuse_if_alive, writing_to
from esmon.logs.rivals import OWN_SUFFIX


def carry_over(
    weights: Weights, old: Path, new: Path, metric: str | None, known: Best | None, attempt: str | None
) -> None:
    """`known` and `attempt` are as the checkpoint had them. A best of `new`'s own is never replaced.

    A best found since the checkpoint comes too, if that very attempt was cut short. Otherwise it is another
    run's, or this run branches off from one that has ended.
    """
    source = old / weights.filename
    if os.path.lexists(new / weights.filename) or is_absent(source):
        return
    mail, mailbox = Mailbox(old).read(), Mailbox(new)
    has_ended = mail.receipt and mail.receipt.state in ("stopped", "finished")
    goes_on = attempt and attempt == mail.attempt and not has_ended
    if not (known or goes_on):
        return
    _, best = weights.read(source)
    if metric not in (None, best.metric) or not (goes_on or best == known):
        return
    refuse_if_alive(new)
    with writing_to(new):
        new.mkdir(parents=True, exist_ok=True)
        # The receipt first, so that no monitor takes the copied log for a sign of life.
        mailbox.write_receipt(mail.receipt or Receipt(mail.attempt, "interrupted"))
        if mail.card:
            mailbox.write_card(mail.card)
        for path in (*old.glob(f"*tfevents*{OWN_SUFFIX}"), source):
            with path.open("rb") as original:
                Folder(new).replace(path.name, partial(shutil.copyfileobj, original))
