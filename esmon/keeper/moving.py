"""A run that resumes in a new folder takes its past along: best weights, log, rate cuts and how it ended."""

import os
import shutil
from functools import partial
from pathlib import Path

from esmon.control.files import Folder
from esmon.control.mailbox import Mailbox
from esmon.control.messages import Receipt
from esmon.keeper.best import Best, Weights
from esmon.keeper.claim import refuse_if_alive, writing_to
from esmon.logs.rivals import OWN_SUFFIX


def carry_over(weights: Weights, old: Path, new: Path, best: Best) -> None:
    """Only if `old` still holds `best`, which the checkpoint knew, and `new` has no best of its own."""
    source = old / weights.filename
    if os.path.lexists(new / weights.filename) or not source.is_file() or weights.read(source)[1] != best:
        return
    refuse_if_alive(new)
    mail, mailbox = Mailbox(old).read(), Mailbox(new)
    with writing_to(new):
        new.mkdir(parents=True, exist_ok=True)
        # The receipt first, so that no monitor takes the copied log for a sign of life.
        mailbox.write_receipt(mail.receipt or Receipt(mail.attempt, "interrupted"))
        if mail.card:
            mailbox.write_card(mail.card)
        for path in (*old.glob(f"*tfevents*{OWN_SUFFIX}"), source):
            with path.open("rb") as original:
                Folder(new).replace(path.name, partial(shutil.copyfileobj, original))
