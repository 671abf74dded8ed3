"""What a job's control files tell the judge."""

from esmon.control.mailbox import Mail
from esmon.control.messages import Card
from esmon.judge.verdict import Declared

_NO_CARD = Card()


def declared_by(mail: Mail, ended: bool = True, restores_itself: bool = False) -> Declared:
    """`restores_itself`: what the log says of the framework, which counts where there is no receipt."""
    card, receipt = mail.card or _NO_CARD, mail.receipt
    return Declared(
        card.metric,
        card.mode,
        card.planned_steps,
        card.patience_from,
        card.cuts,
        ended=ended and not (receipt and receipt.state == "interrupted"),  # it may be waiting in a queue
        restored=receipt.restored_step is not None if receipt else restores_itself,
    )
