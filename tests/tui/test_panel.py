from typing import NamedTuple

import pytest
from rich.segment import Segment
from textual.app import App
from textual.geometry import Region
from tui.scenes import View

from esmon.tui.line import gap, text
from esmon.tui.look import BOLD
from esmon.tui.panel import Panel, SlowPanel


class RightAligned(Panel):
    """Draws late, as a slow panel does: the old picture is on screen at the new size meanwhile."""

    def draw(self, width, height):
        return [[gap(width - 1), Segment("x", BOLD)]]

    def on_resize(self, event):
        event.prevent_default()


class Caption(NamedTuple):
    words: str

    def draw(self, width, height):
        return [text(self.words)]


class Untold(SlowPanel):
    """As when keys come faster than Textual lays out: no event says that it was hidden or shown."""

    def on_show(self, event):
        event.prevent_default()

    def on_hide(self, event):
        event.prevent_default()

    def on_resize(self, event):
        event.prevent_default()


@pytest.mark.asyncio
async def test_a_picture_given_to_a_hidden_panel_is_drawn_when_that_is_seen_again():
    panel = Untold()
    async with App().run_test(size=(20, 5)) as pilot:
        view = View(pilot, None)
        await pilot.app.mount(panel)
        await pilot.pause()
        panel.show(Caption("first"))
        await view.sees("first")
        panel.display = False
        await view.loses("first")
        panel.show(Caption("second"))
        await pilot.pause()
        panel.display = True
        await view.sees("second")
        assert "first" not in view.text


@pytest.mark.asyncio
async def test_after_a_resize_an_unchanged_line_end_is_painted_in_its_new_place(monkeypatch):
    panel, painted = RightAligned(), []
    async with App().run_test(size=(20, 5)) as pilot:
        await pilot.app.mount(panel)
        await pilot.pause()
        panel.redraw()
        await pilot.resize_terminal(30, 5)
        monkeypatch.setattr(panel, "refresh", lambda *regions, **_: painted.extend(regions))
        panel.redraw()
        assert Region(0, 0, 30, 1) in painted
        painted.clear()
        panel.redraw()
        assert painted == []
