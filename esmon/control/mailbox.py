"""The files through which a monitor and one job talk."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from esmon.control.files import Folder
from esmon.control.messages import Card, Cut, Cuts, Entry, Message, Receipt, Request, decode, encode

STOP, PRIVATE = "STOP", ".esmon"
CARD, RECEIPT, JOURNAL, LR_SCALE = "job.json", "receipt.json", "journal.jsonl", "lr_scale"


class Stage(StrEnum):
    """How far a stop has come."""

    REQUESTED = "requested"
    SEEN = "seen"
    STOPPED = "stopped"  # honoured, with nothing restored
    RESTORED = "restored"


@dataclass(frozen=True)
class Mail:
    """What a mailbox held at one moment, less what belongs to another attempt."""

    card: Card | None = None
    request: Request | None = None
    receipt: Receipt | None = None
    journal: tuple[Entry, ...] = ()
    problems: tuple[tuple[Path, str], ...] = ()
    lr_scale: float = 1.0  # asked of this attempt; still to be taken up while it is below `applied_scale`

    @property
    def cuts(self) -> Cuts:
        """Each step after which the job says it cut its rate, and the product of the factors then."""
        return self.card.cuts if self.card else ()

    @property
    def applied_scale(self) -> float:
        return self.cuts[-1][1] if self.cuts else 1.0

    @property
    def attempt(self) -> str | None:
        return self.card.attempt if self.card else None

    @property
    def stage(self) -> Stage | None:
        if self.receipt:
            if self.receipt.state != "stopped":
                return None
            return Stage.STOPPED if self.receipt.restored_step is None else Stage.RESTORED
        if self.card and self.card.stopping:
            return Stage.SEEN
        return Stage.REQUESTED if self.request else None


class Mailbox:
    """The control files of the run at `path`: its folder, or its log file where runs share a folder."""

    def __init__(self, path: Path) -> None:
        folder, self._prefix = (path.parent, f"{path.name}.") if path.is_file() else (path, "")
        self._folder, self._private = Folder(folder), Folder(folder, PRIVATE)
        self.stop_path = folder / (self._prefix + STOP)

    @cached_property
    def paths(self) -> list[Path]:
        """Every file that `read` looks at."""
        return [self.stop_path, *map(self.path_of, (CARD, RECEIPT, JOURNAL, LR_SCALE))]

    def path_of(self, name: str) -> Path:
        return self._private.path / (self._prefix + name)

    def read(self) -> Mail:
        if not (os.path.lexists(self.stop_path) or os.path.lexists(self._private.path)):
            return Mail()
        problems: list[tuple[Path, str]] = []

        def checked[T](read: Callable[[], T], path: Path) -> T | None:
            try:
                return read()
            except (OSError, ValueError) as error:
                problems.append((path, getattr(error, "strerror", None) or str(error)))
                return None

        _, card_path, receipt_path, journal_path, cut_path = self.paths
        # A job writes its receipt and then removes STOP; reading the other way round never misses both.
        request = checked(self.read_request, self.stop_path)
        card = checked(lambda: self._read(Card, CARD), card_path)
        receipt = checked(lambda: self._read(Receipt, RECEIPT), receipt_path)
        journal = checked(self._read_journal, journal_path) or ()
        cut = checked(self.read_cut, cut_path)
        ours = (None, card.attempt if card else None)
        return Mail(
            card,
            request if request and request.attempt in ours else None,
            receipt if receipt and (not card or receipt.attempt in ours) else None,
            journal,
            tuple(problems),
            cut.scale if cut and cut.attempt in ours else 1.0,
        )

    def read_request(self) -> Request | None:
        """Whatever `STOP` holds, whichever attempt it is for."""
        data = self._folder.read(self.stop_path.name)
        return None if data is None else _as_request(data)

    def post(self, request: Request, rule: str | None = None) -> bool:
        """Ask the job to stop; return whether the request is new. Raises OSError if the disk refuses."""
        name, data = self.stop_path.name, encode(request)
        if not self._folder.create(name, data):
            if not self._may_displace(request):
                return False
            self._folder.replace(name, data)
        attempt, step, reason = request.attempt, request.stop_step, request.reason
        self.note(Entry("requested", attempt=attempt, step=step, rule=rule, evidence=reason))
        return True

    def read_cut(self) -> Cut | None:
        """Whatever `lr_scale` holds, whichever attempt it is for. Raises ValueError unless that is a cut."""
        data = (self._private.read(self._prefix + LR_SCALE) or b"").strip()
        if not data:
            return None
        cut = decode(Cut, data) if data.startswith(b"{") else Cut(scale=float(data[:100]))
        if not 0 < cut.scale <= 1:
            raise ValueError(f"the factor must be above 0 and at most 1, not {cut.scale:g}")
        return cut

    def post_cut(
        self,
        attempt: str | None,
        scale: float,
        step: int | None,
        rule: str | None = None,
        evidence: str | None = None,
    ) -> bool:
        """Ask the job to run at `scale` times its own rate; return whether that is news.

        The factor only ever falls, so two monitors make one cut. Raises OSError if the disk refuses.
        """
        name, data = self._prefix + LR_SCALE, encode(Cut(attempt, scale, step))
        if not self._private.create(name, data):
            mail = self.read()
            if attempt not in (None, mail.attempt) or mail.lr_scale <= scale:
                return False
            self._private.replace(name, data)
        self.note(Entry("cut", attempt=attempt, step=step, rule=rule, evidence=evidence, scale=scale))
        return True

    def remove(self, name: str) -> None:
        self._private.remove(self._prefix + name)

    def remove_request(self) -> bool:
        return self._folder.remove(self.stop_path.name)

    def withdraw(self, request: Request) -> None:
        """Remove `request`, but not one that has taken its place since it was read."""
        data = self._folder.take(self.stop_path.name)
        if data is not None and _as_request(data) != request:
            self._folder.replace(self.stop_path.name, data)

    def write_card(self, card: Card) -> None:
        self._private.replace(self._prefix + CARD, encode(card))

    def write_receipt(self, receipt: Receipt) -> None:
        self._private.replace(self._prefix + RECEIPT, encode(receipt))

    def note(self, entry: Entry) -> None:
        """Add to the journal. A journal that cannot be written must never block a stop or end a job."""
        signed = replace(entry, time=time.time(), who=entry.who or f"{os.uname().nodename}:{os.getpid()}")
        with suppress(OSError):
            self._private.append(self._prefix + JOURNAL, encode(signed))

    def _may_displace(self, request: Request) -> bool:
        """A request that no job would honour gives way to any other, and the rule's to a person's."""
        mail = self.read()
        if mail.request is None:
            return True
        is_current = request.attempt in (None, mail.attempt)
        return is_current and mail.request.automatic and not request.automatic

    def _read[M: Message](self, kind: type[M], name: str) -> M | None:
        data = self._private.read(self._prefix + name)
        return None if data is None else decode(kind, data)

    def _read_journal(self) -> tuple[Entry, ...]:
        entries = []
        for line in (self._private.read(self._prefix + JOURNAL) or b"").splitlines():
            with suppress(ValueError):  # NFS can interleave two hosts' appends
                entries.append(decode(Entry, line))
        return tuple(entries)


def _as_request(data: bytes) -> Request:
    """Plain text is a person's reason."""
    try:
        return decode(Request, data)
    except ValueError:
        return Request(reason=data.decode(errors="replace").strip()[:200] or None)
