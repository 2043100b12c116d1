"""A real terminal: colours, a spinner, and Markdown as it streams.

A finished block of Markdown is printed once. Only the end of the open block is redrawn, ten times
a second, so the work is linear in the reply.
"""

import re

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.live import Live
from rich.segment import Segment, SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from shapecall.cli import terminal

_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_REDRAWN_CHARACTERS = 2000
# Highlighting and wrapping slow down on a long line, so a block with one is printed as it is.
_LONGEST_STYLED_LINE = 10_000


class Screen:
    def __init__(self) -> None:
        self.console = Console(stderr=True)
        self._live: Live | None = None
        self._spinner = Spinner("dots")
        self._block: list[str] = []
        self._open_line: list[str] = []
        self._fence = ""

    def print(self, lines: list[tuple[str, str]], end: str) -> None:
        """Print (text, style) pairs. The terminal wraps them, so nothing is cropped."""
        self.settle()
        text = Text("\n").join(Text(line, style) for line, style in lines)
        self.console.print(text, end=end, soft_wrap=True)

    def rows(self, lines: list[str]) -> int:
        return sum(cell_len(line.expandtabs()) // self.console.width + 1 for line in lines)

    def wait(self, label: str) -> None:
        self._spinner = Spinner("dots", Text(f"{label} (Ctrl-C stops)", "dim"))
        if not self._live:
            self._live = Live(
                console=self.console,
                get_renderable=self._preview,
                refresh_per_second=10,
                transient=True,
                redirect_stdout=False,
            )
            self._live.start()

    def feed(self, markdown: str) -> None:
        *finished, rest = markdown.split("\n")
        for piece in finished:
            line, self._open_line = "".join([*self._open_line, piece]), []
            self._add_line(line.removesuffix("\r"))
        if rest:
            self._open_line.append(rest)

    def settle(self) -> None:
        """Stop redrawing, and print what is left of the reply."""
        live, self._live = self._live, None
        if self._open_line:
            self.feed("\n")
        block, self._block, self._fence = self._block, [], ""
        if live:
            live.stop()
        self._print_block(block)

    def _add_line(self, line: str) -> None:
        follows_gap = self._block and not self._block[-1].strip()
        if follows_gap and not self._fence and line[:1].strip():
            block, self._block = self._block, []
            self._print_block(block)
        self._block.append(line)
        if found := _FENCE.match(line):
            if not self._fence:
                self._fence = found[1]
            elif found[1].startswith(self._fence) and not line[found.end() :].strip():
                self._fence = ""

    def _print_block(self, block: list[str]) -> None:
        if not (text := "\n".join(block).strip("\n")):
            return
        if max(map(len, block)) > _LONGEST_STYLED_LINE:
            self.console.out(terminal.escape(text) + "\n", highlight=False)
        else:
            self.console.print(SegmentLines([*self._render(text), []], new_lines=True))

    def _preview(self) -> RenderableType:
        height = max(self.console.height - 2, 1)
        lines = [*self._block[-height:], "".join(self._open_line[-_REDRAWN_CHARACTERS:])]
        whole = "\n".join(line[-_REDRAWN_CHARACTERS - 1 :] for line in lines)
        if not (text := whole[-_REDRAWN_CHARACTERS:]).strip():
            return self._spinner
        if self._fence and (len(self._block) > height or text != whole):
            text = f"{self._fence}\n{text}"
        return SegmentLines(self._render(text)[-height:], new_lines=True)

    def _render(self, text: str) -> list[list[Segment]]:
        lines = self.console.render_lines(_markdown(terminal.escape(text)), pad=False)
        while lines and not Segment.get_line_length(lines[0]):
            del lines[0]
        # Escaped again, since Markdown can spell a control character as an entity.
        return [[Segment(terminal.escape(s.text), s.style) for s in line] for line in lines]


def _markdown(text: str) -> RenderableType:
    """Markdown as a model means it when it writes about code."""
    from markdown_it import MarkdownIt
    from rich.markdown import Markdown

    # rich would drop whatever looks like HTML, such as the <T> of List<T>.
    parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
    # A block is rendered alone, so a link's definition stays as text.
    parser.disable("reference")
    markdown = Markdown("", hyperlinks=False)
    markdown.parsed = parser.parse(text)
    for token in (child for block in markdown.parsed for child in block.children or ()):
        if token.markup == "__":  # as in __init__.py
            token.type, token.content = "text", token.markup
        elif token.type == "softbreak":
            token.type = "hardbreak"
    return markdown
