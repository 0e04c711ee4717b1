"""The journal's layout as this process last read it, so that not every append reads it again."""

from dataclasses import dataclass

from autobid.service.formats.layout import JournalLayout


@dataclass
class LayoutCache:
    layout: JournalLayout | None = None
    layouts_end: int = 0
    """The layout topic's end offset then. Once that has moved, the layout is out of date."""

    def remember(self, layout: JournalLayout, layouts_end: int) -> None:
        self.layout = layout
        self.layouts_end = layouts_end

    def forget(self) -> None:
        self.layout = None
