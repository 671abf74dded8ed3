"""The dashboard: runs a monitor for as long as it is open, shows what that publishes, and hands out keys."""

import asyncio
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.filter import LineFilter

from esmon.errors import EsmonError
from esmon.monitor.snapshot import Snapshot
from esmon.report.text import printable
from esmon.tui.acts import Acts
from esmon.tui.ascii_only import AsciiOnly
from esmon.tui.bars import BottomBar, TopBar
from esmon.tui.desk import Desk, Page
from esmon.tui.dialogs.dialog import Complaint, Dialog, DialogBox
from esmon.tui.dialogs.help import Help
from esmon.tui.feed import Feed, Source
from esmon.tui.keys import QUIT, Key, find
from esmon.tui.line import text
from esmon.tui.look import BOLD, GOOD
from esmon.tui.pacing import LONGEST_REST, Pace
from esmon.tui.pages import Pages
from esmon.tui.panel import Panel, fault

REMARK_SECONDS, AGE_SECONDS = 5, 15
NOT_WATCHING = "esmon is no longer watching, and will stop no job."


class Dashboard(App[str], inherit_bindings=False):
    """Its result, if any, is to be printed as it is: a command must be neither wrapped nor cut."""

    CSS_PATH = "dashboard.tcss"
    ENABLE_COMMAND_PALETTE = False

    def __init__(
        self,
        source: Source,
        acts: Callable[[Desk], Acts],
        title: str,
        ascii: bool = False,
        when_loaded: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"  # the terminal's own colours, be they dark or light
        self.snapshot = Snapshot(armed=source.armed, loading=(0, 0))
        self._source, self._feed, self._acts = source, Feed(source), acts(self)
        self._when_loaded = when_loaded
        self._ascii = AsciiOnly(enabled=ascii)
        self._pages, self._pace = Pages(self, title), Pace()
        self._top, self._bottom, self._box = TopBar(title), BottomBar(), DialogBox()
        self._dialogs: list[Dialog] = []
        self._remark, self._remark_until = "", 0.0
        self._is_updating = False
        self._awaited = 0  # orders that have not come back
        self._is_leaving = False
        self._faults: set[str] = set()

    def compose(self) -> ComposeResult:
        yield from (self._top, *self._pages.all, self._bottom, self._box)

    def get_line_filters(self) -> Sequence[LineFilter]:
        filters = super().get_line_filters()
        return [*filters, self._ascii] if self._ascii.enabled else filters

    def on_mount(self) -> None:
        self.update()

    def on_ready(self) -> None:
        self.run_worker(self._follow())
        self.set_interval(AGE_SECONDS, self.update)

    def on_unmount(self) -> None:
        self._feed.close()

    def on_resize(self) -> None:
        self.call_later(self.update)

    def on_key(self, event: events.Key) -> None:
        event.prevent_default()
        is_character = event.is_printable and event.key != "space"
        self.press(event.character if event.character and is_character else event.key)

    def on_paste(self, event: events.Paste) -> None:
        """Pasted text goes into a field, and is never taken for keys."""
        if field := self._layer.field:
            for character in " ".join(event.text.split()):
                field.edit(character)
            self.update()

    def on_click(self, event: events.Click) -> None:
        is_blocked = self._is_modal and event.widget is self._top
        if (name := event.style.meta.get("key")) and event.chain == 1 and not is_blocked:
            self.press(name)

    def on_mouse_scroll_down(self) -> None:
        self.press("down")

    def on_mouse_scroll_up(self) -> None:
        self.press("up")

    # The desk that pages and dialogs are given.

    def press(self, name: str) -> None:
        self._remark = ""
        self._pace.hurry()
        with self._carrying_on():
            field = self._layer.field
            if not (field and field.edit(name)) and (key := find(self._keys(), name)):
                key.action()
        self.update()

    def open(self, dialog: Dialog) -> None:
        self._dialogs.append(dialog)

    def close(self) -> None:
        self._dialogs.pop()

    def say(self, text: str) -> None:
        self._remark, self._remark_until = text, time.monotonic() + REMARK_SECONDS

    def complain(self, text: str) -> None:
        self._is_leaving = False
        if not isinstance(complaint := self._layer, Complaint):
            self.open(complaint := Complaint(self))
            self.bell()
        if text not in complaint.causes:
            complaint.causes.append(text)

    def expect[T](self, outcome: Future[T], then: Callable[[T], object] | None = None) -> None:
        def settle(done: asyncio.Future[T]) -> None:
            with self._carrying_on():
                result = done.result()
                if then:
                    then(result)
            self._pace.hurry()
            self._awaited -= 1
            if self._is_leaving and not self._awaited:
                self._quit()
            if not self._is_updating:  # a thousand orders may come back at once
                self._is_updating = self.call_later(self.update)

        self._awaited += 1
        asyncio.wrap_future(outcome).add_done_callback(settle)

    def update(self) -> None:
        self._is_updating = False
        with self._carrying_on(once=True):
            self._page.update()
            for dialog in self._dialogs[-1:]:
                dialog.update()
        with self._carrying_on(once=True):
            self._top.show(self.snapshot, self._acts.corner())
            is_news = self._remark and time.monotonic() < self._remark_until
            prompt = text(self._remark, GOOD + BOLD) if is_news else self._page.prompt()
            keys, rule = ([], "") if self._dialogs else (self._keys(), str(self._source.rule))
            self._bottom.show(prompt, keys, "" if self._page.field else rule)
        for panel in self._page.query(Panel):
            panel.veil(bool(self._dialogs))
        self._box.show(self._dialogs[-1] if self._dialogs else None, self.size)

    @property
    def _page(self) -> Page:
        return self._pages.shown

    @property
    def _layer(self) -> Dialog | Page:
        return self._dialogs[-1] if self._dialogs else self._page

    @property
    def _is_modal(self) -> bool:
        """Whether a dialog or a field has all the keys."""
        return bool(self._dialogs or self._page.field)

    def _keys(self) -> list[Key]:
        leave = partial(self._acts.leave, self._quit)
        if self._is_modal:
            return [*self._layer.keys(), Key(QUIT, leave)]
        general = [
            Key("A", self._switch_ascii, "ASCII only, or not"),
            Key("?", self._help, "this help", "help"),
        ]
        return self._pages.keys(self._acts, general, leave)

    def _help(self) -> None:
        self.open(Help(self, self._keys()))

    def _switch_ascii(self) -> None:
        self._ascii.enabled = not self._ascii.enabled
        for widget in self.screen.query("*"):
            widget.refresh()

    def _quit(self) -> None:
        """A stop that was confirmed a moment ago must not be lost, nor its failure go unseen."""
        if self._awaited and not self._is_leaving:
            self._is_leaving = True
            self.say("waiting for orders to be carried out; quit again to leave at once")
            return
        command = self._acts.command(self._source.rule) if self._source.armed else None
        self.exit(f"{NOT_WATCHING} To go on:\n{printable(command)}" if command else None)

    @contextmanager
    def _carrying_on(self, once: bool = False) -> Iterator[None]:
        """Auto-stop ends with the dashboard, so a fault in it is shown and outlived.

        `once`: for work that repeats by itself, whose complaint could otherwise never be dismissed.
        """
        try:
            yield
        except EsmonError as error:
            self.complain(str(error))
        except Exception as error:
            if not (once and fault(error) in self._faults):
                self._faults.add(fault(error))
                self.complain(fault(error))

    async def _follow(self) -> None:
        """However the monitor ends, so does the dashboard: it must never look armed when it is not."""
        try:
            async for snapshot in self._feed.snapshots():
                longest = 0 if snapshot.loading else LONGEST_REST
                async with self._pace.resting_after(self.screen.query(Panel), longest):
                    self._show(snapshot)
        except EsmonError as error:
            self.exit(return_code=2, message=Text(f"esmon: {printable(str(error))}"))
        except Exception:
            report = "\n".join(map(printable, traceback.format_exc().splitlines()))
            self.bell()
            self.exit(return_code=1, message=Text(f"{report}\n{NOT_WATCHING}"))
        else:
            self.exit(message=Text(NOT_WATCHING))

    def _show(self, snapshot: Snapshot) -> None:
        notice = self._pages.overview.notice
        if not snapshot.loading and not notice.has_looked:
            notice.has_looked = True
            self._when_loaded()
        self.snapshot = snapshot
        with self._carrying_on(once=True):
            self._pages.listing.show(snapshot.runs)
        self.update()
