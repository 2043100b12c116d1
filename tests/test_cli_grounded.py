"""`--grounded` and `--date-order`, and spans that index the user's own text."""

import csv
import json
import random
from pathlib import Path

import pytest
from bulk_support import rows, runner

from shapecall.bulk.spans import spans_in
from shapecall.bulk.tidy import normalize, tidy
from shapecall.cli import main

TEXT = "\r\n \r\n😀 Cafe\u0301\xa0Nord  \r\nGmbH \r\rDue 04/05/2026, e\u0301 1\u202f250,50 €\r\n"
VALUE = {"shop": "Café Nord GmbH", "due": "2026-05-04", "total": 1250.5, "kind": "food"}
SOURCES = {"shop": "Cafe\u0301\xa0Nord  \r\nGmbH", "due": "04/05/2026", "total": "1\u202f250,50"}
ONE_LINE = "shop, due date, total float, kind food|fuel"
FIELDS = {
    "shop": {"type": "string"},
    "due": {"type": "string", "format": "date"},
    "total": {"type": "number"},
    "kind": {"enum": ["food", "fuel"]},
}
CLASSES = """
from datetime import date
from typing import Literal
from pydantic import BaseModel
from shapecall import Grounded
class Bill(BaseModel):
    shop: str
    due: date
    total: float
    kind: Literal["food", "fuel"]
class Marked(Bill):
    shop: Grounded[str]
    due: Grounded[date]
    total: Grounded[float]
"""
SCHEMAS = [
    ["-s", ONE_LINE, "--grounded"],
    ["-s", "bill.json", "--grounded"],
    ["-s", "bill.py:Bill", "--grounded"],
    ["-s", "bill.py:Marked"],
]


@pytest.fixture
def run(server, tmp_path, monkeypatch, capsys):
    run = runner(server, tmp_path, monkeypatch, capsys)
    schema = {"$defs": {"Bill": {"type": "object", "properties": FIELDS}}, "$ref": "#/$defs/Bill"}
    Path("bill.json").write_text(json.dumps(schema))
    Path("bill.py").write_text(CLASSES)
    Path("a.txt").write_bytes(TEXT.encode())
    server.always(VALUE)
    return run


def quotes(text, row):
    return {path: text[start:end] for path, (start, end) in row["spans"].items()}


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema[1])
def test_one_document(server, run, capsys, schema):
    command = ["extract", "a.txt", "-m", "openai-chat:test", "--base-url", server.url, *schema]
    assert main([*command, "--date-order", "Dmy"]) == 0
    assert json.loads(capsys.readouterr().out) == VALUE
    assert main([*command, "--date-order", "mdy"]) == 1
    server.always({**VALUE, "total": 250.5})
    assert main(command) == 1
    output, errors = capsys.readouterr()
    assert (output, "250.5 is not in the text" in errors) == ("", True)


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema[1])
def test_spans_index_each_copy_as_it_was_saved(server, run, schema):
    Path("b.txt").write_bytes(TEXT.encode("utf-16"))
    Path("c.txt").write_bytes(tidy(TEXT).encode())
    for _ in ("asked", "resumed"):
        assert run("a.txt", "b.txt", "c.txt", *schema, "--date-order", "dmy")[0] == 0
        first, second, clean = rows()
        assert quotes(TEXT, first) == quotes(TEXT, second) == SOURCES
        assert quotes(tidy(TEXT), clean)["shop"] == "Café Nord\nGmbH"
        assert (list(first), len(server.requests)) == (["source", "value", "spans"], 1)


def test_an_answer_is_not_reused_under_stricter_options(server, run):
    assert run("a.txt", "-s", ONE_LINE, "--grounded")[0] == 0
    assert run("a.txt", "-s", ONE_LINE, "--grounded", "--date-order", "MDY")[0] == 1
    server.always({**VALUE, "shop": "Invented"})
    assert run("a.txt", "-s", ONE_LINE, "-i", "Again.")[0] == 0
    assert run("a.txt", "-s", ONE_LINE, "-i", "Again.", "--grounded")[0] == 1


def test_spans_index_a_tables_cell(run):
    cells = [TEXT, "  Café Nord GmbH 04/05/2026 1250.50"]
    with open("t.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["id", "text"], *enumerate(cells)])
    Path("t.jsonl").write_text("\n".join(json.dumps({"text": cell}) for cell in cells))
    for table in ("t.csv", "t.jsonl"):
        assert run(table, "--column", "text", "-s", ONE_LINE, "--grounded")[0] == 0
        first, second = map(quotes, cells, rows())
        assert (first, second["shop"]) == (SOURCES, "Café Nord GmbH")


def test_derived_text_comes_with_its_spans(run):
    pytest.importorskip("selectolax")
    Path("a.html").write_text("<p>Caf&eacute; <b>Nord</b> GmbH<p>04/05/2026<p>1250.50")
    assert run("a.html", "-s", ONE_LINE, "--grounded")[0] == 0
    [row] = rows()
    assert quotes(row["text"], row)["shop"] == "Café Nord GmbH"


@pytest.mark.parametrize("schema", SCHEMAS[2:], ids=lambda schema: schema[1])
def test_an_image_is_a_named_failure_and_stops_nothing(server, run, schema):
    Path("0.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(30))
    code, _, errors = run("0.png", "a.txt", *schema)
    assert (code, len(rows()), len(server.requests)) == (1, 1, 1)
    assert "0.png is an image or a scan, so it has no text for grounded" in errors


def test_every_word_of_a_tidied_text_leads_back_to_itself():
    words = ["a", "e\u0301", "q\u0323\u0307", "\u1112\u1161\u11ab", "\u0958", "😀", "\u212b", "क़ो"]
    gaps = [" ", "\xa0", "\u202f", "\r", "\n", "\r\n", "\t", "\u2000", "\u2028", "\x0c"]
    chance = random.Random(0)
    for _ in range(2000):
        original, places = "", {}
        for number in range(chance.randint(1, 6)):
            original += "".join(chance.choices(gaps, k=chance.randrange(4)))
            word = f"<{number}" + "".join(chance.choices(words, k=2))
            places[normalize(word)] = (len(original), len(original + word))
            original += word
        original += "".join(chance.choices(gaps, k=chance.randrange(3)))
        for text in (tidy(original), tidy(original.strip())):
            spans = {word: (text.index(word), text.index(word) + len(word)) for word in places}
            assert spans_in(original, text, spans) == places
