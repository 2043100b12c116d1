"""`--report`: what the page shows, and which files it may replace."""

import base64
import hashlib
import io
import os
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from bulk_support import echo, number_in, numbers, runner, write_documents
from fake_server import error

from shapecall.cli import main

REPORT = ("--grounded", "--report", "r.html")
MARKUP = "</div><script>alert(1)</script><img src=x onerror=\"alert('2')\">&amp;<!--"


class Page(HTMLParser):
    """Each element with its attributes and all the text inside it."""

    def __init__(self, name="r.html"):
        super().__init__()
        self.elements, self._open = [], []
        self.feed(Path(name).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, "text": "", **dict(attributes)})
        if tag not in ("meta", "tr", "th", "td", "br"):
            self._open.append(self.elements[-1])

    def handle_endtag(self, tag):
        assert self._open.pop()["tag"] == tag

    def handle_data(self, data):
        for element in self._open:
            element["text"] += data

    def texts(self, tag):
        return [element["text"] for element in self.elements if element["tag"] == tag]

    def having(self, attribute):
        return [element for element in self.elements if attribute in element]


@pytest.fixture
def run(server, tmp_path, monkeypatch, capsys):
    return runner(server, tmp_path, monkeypatch, capsys)


@pytest.fixture
def run_one(server, run, capsys):
    command = ["extract", "-m", "openai-chat:test", "--base-url", server.url, "-s", "n int"]
    return lambda *arguments: (main([*command, *arguments]), *capsys.readouterr())


@pytest.mark.parametrize("output", ["out.csv", "-"])
def test_failures_come_first_with_cause_and_reply_also_on_resume(server, run, output):
    write_documents(3), Path("in/empty").touch()
    server.always(lambda request: {"n": 77} if number_in(request) == 1 else echo(request))
    for _ in range(2):
        assert run("in", "-o", output, *REPORT)[0] == 1
        page = Page()
        assert page.texts("h3") == ["in/001.txt", "in/empty", "in/000.txt", "in/002.txt"]
        assert page.texts("mark") == ["0", "2"]
        for part in ("InvalidOutputError", "77 is not in the text", '{"n": 77}', "document 1"):
            assert part in page.texts("article")[0]
        assert "occurs in the source" in page.texts("p")[1]
        os.remove("r.html")


def test_overlapping_spans_astral_and_right_to_left_text(server, run):
    text = "😀𝔸 שלום עולם 12 רחוב\nend"
    Path("a").write_text(text, "utf-8")
    server.always({"a": "שלום עולם 12", "b": [{"c": "12 רחוב", "n": 12}], "gone": None})
    assert run("a", "-s", "a, b [{c, n int}], gone?", *REPORT)[0] == 0
    page = Page()
    assert text in page.texts("div")
    assert [(mark["text"], set(mark["title"].split(", "))) for mark in page.having("title")] == [
        ("שלום עולם ", {"a"}),
        ("12", {"a", "b[0].c", "b[0].n"}),
        (" רחוב", {"b[0].c"}),
    ]
    assert page.texts("a")[1:] == ["שלום עולם 12", "12 רחוב", "12"]
    ids = {f"#{element['id']}" for element in page.having("id")}
    assert {link["href"] for link in page.having("href")} <= ids


def test_markup_stays_text_and_the_page_may_load_nothing(server, run):
    name = "&lt;b&gt;" if os.name == "nt" else "<img src=x>\u202e"
    Path(name).write_text(f"{MARKUP}\x1b"), Path("b").write_text("other")
    server.script({MARKUP: MARKUP}), server.always(MARKUP)
    assert run(name, "b", "-s", '{"type": "object"}', "--concurrency", "1", *REPORT)[0] == 1
    page = Page()
    assert not {"script", "img"} & {element["tag"] for element in page.elements}
    assert page.texts("h3") == ["b", name.replace("\u202e", "\\u202e")]
    assert {MARKUP, f"{MARKUP}\\x1b"} <= set(page.texts("div"))
    assert [(mark["text"], mark["title"]) for mark in page.having("title")] == [(MARKUP, MARKUP)]
    digest = base64.b64encode(hashlib.sha256(page.texts("style")[0].encode()).digest()).decode()
    policy = page.having("http-equiv")[0]["content"]
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{digest}';")


def test_a_long_document_is_shown_around_its_highlights(server, run):
    Path("a").write_text(f"start {'word ' * 50_000}total 7 {'word ' * 50_000}end")
    assert run("a", *REPORT)[0] == 0
    [shown] = Page().texts("article")
    assert all(part in shown for part in ("start", "total 7", "end", "characters not shown"))
    assert len(shown) < 5000


def test_one_document_from_a_pipe_or_failing(server, run_one, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"piped 5")))
    assert run_one(*REPORT) == (0, '{"n":5}\n', "")
    assert (Page().texts("h3"), Page().texts("mark")) == (["standard input"], ["5"])
    write_documents(1), server.always("I cannot")
    assert run_one("in", *REPORT)[:2] == (1, "")
    assert "I cannot" in Page().texts("div")


def test_a_report_among_the_inputs_is_not_read(run, run_one):
    write_documents(1)
    for arguments in (["in"], ["in"], ["in/000.txt", "in/r.html"]):
        assert (run(*arguments, "--report", "in/r.html")[0], numbers()) == (0, [0])
        assert run_one(*arguments, "--report", "in/r.html")[0] == 0
    assert (run("in")[0], numbers()) == (0, [0])


def test_only_a_report_is_replaced_and_an_input_never(server, run, run_one):
    write_documents(1)
    for name in ("r.html", "in/page.html"):
        Path(name).write_text("<p>mine 1")
    os.symlink("in/page.html", "link.html")
    for command in (run, run_one):
        assert "is not a Shapecall report" in command("in/000.txt", *REPORT)[2]
        for name in ("in/page.html", "link.html"):
            assert "both an input" in command("in", "--report", name, "--overwrite")[2]
    assert (server.requests, Path("r.html").read_text()) == ([], "<p>mine 1")
    assert (run("in/000.txt", *REPORT, "--overwrite")[0], Page().texts("mark")) == (0, ["0"])


def test_a_file_put_there_during_the_run_is_kept_and_so_is_the_value(server, run_one):
    write_documents(1)
    server.script(lambda request: Path("r.html").write_text("mine") and echo(request))
    assert run_one("in", *REPORT)[:2] == (2, '{"n":0}\n')
    assert (Path("r.html").read_text(), sorted(os.listdir())) == ("mine", ["in", "r.html"])


def test_a_stopped_run_is_reported_but_never_replaces_a_fuller_report(server, run):
    def stop_at_2(request):
        return error(401) if number_in(request) == 2 else echo(request)

    write_documents(4), server.always(stop_at_2)
    assert run("in", *REPORT, "--concurrency", "1")[0] == 3
    assert Page().texts("h2") == ["Not reached (2)", "Extracted (2)"]
    server.always(echo), run("in", *REPORT), server.always(stop_at_2)
    assert run("in", *REPORT, "--concurrency", "1", "-i", "Again.")[0] == 3
    assert Page().texts("h2") == ["Extracted (4)"]
