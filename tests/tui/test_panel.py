import pytest
from rich.segment import Segment
from textual.app import App
from textual.geometry import Region

from esmon.tui.line import gap
from esmon.tui.look import BOLD
from esmon.tui.panel import Panel


class RightAligned(Panel):
    """Draws late, as a slow panel does: the old picture is on screen at the new size meanwhile."""

    def draw(self, width, height):
        return [[gap(width - 1), Segment("x", BOLD)]]

    def on_resize(self, event):
        event.prevent_default()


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
