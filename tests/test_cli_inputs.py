"""What the command reads: documents as people save them, and every form of `--schema`."""

import json
import sys
from pathlib import Path

import pytest

from shapecall import UsageError
from shapecall.bulk.text import MAX_BYTES, read_text
from shapecall.cli import main

DOCUMENT = "Vendor: Bäckerei Müller\nTotal: 12,50 €\n"
SCHEMA = {"type": "object", "properties": {"total": {"type": "integer", "description": "Größe"}}}


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    # `main` would otherwise take over the library's logger for all later tests.
    monkeypatch.setattr("shapecall.cli.terminal.show_log", lambda verbose: None)


@pytest.fixture
def extract(server, capsys):
    def run(schema):
        Path("document.txt").write_text("Total: 5")
        model = ["-m", "openai-chat:test", "--base-url", server.url]
        code = main(["extract", "document.txt", "--schema", schema, *model])
        output, errors = capsys.readouterr()
        return code, json.loads(output) if output else errors

    return run


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_a_document_reads_the_same_however_it_was_saved(encoding, newline):
    Path("a").write_text(DOCUMENT, encoding, newline=newline)
    assert read_text(Path("a")) == DOCUMENT


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Vendor: Hôtel à Paris\nTotal: £12"),
        ("cp1252", "INVOICE 2027-114\nFrom: Total: £12.50\nTotal: 1250.50\nDue: 15 March 2027\n"),
        ("cp1252", "Name: José\nFee: £5"),
        ("cp1252", "Temp 20°C, ½ cup"),
        ("utf-8", "BM Ltd +AGE- ~{!!~} Ã©"),
        ("cp1251", "Счёт на оплату\nИтого: 1250 руб.\n"),
        ("cp1250", "Sprzedawca: Łódź Spółka\nRazem do zapłaty: 120 zł\n"),
        ("cp932", "請求書\n株式会社サンプル\n合計: 12000円\n"),
        ("utf-8", "\x1b[32mVendor: Acme\x1b[0m\n"),
        ("utf-8", DOCUMENT * 2 + "\0"),
        ("utf-8", "plain text " * 30_000 + "é"),
    ],
    ids=lambda text: ascii(text[:8]),
)
def test_code_pages_stray_controls_and_late_accents(encoding, text):
    Path("a").write_text(text, encoding)
    assert read_text(Path("a")) == text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "a is empty"),
        (b"\xef\xbb\xbf \r\n", "a is empty"),
        (b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n1 0 obj", "application/pdf"),
        (bytes(range(256)), "a is not text"),
        ("Café Nord".encode("utf-16")[:-1], "a is not valid utf-16"),
        (DOCUMENT.encode() + b"\xff.", "a is not valid utf-8 at byte 43"),
        ("ab\0\0".encode("utf-16"), "NUL characters"),
    ],
    ids=range(7),
)
def test_what_is_not_a_document_is_refused(data, message):
    Path("a").write_bytes(data)
    with pytest.raises(UsageError, match=message):
        read_text(Path("a"))


def test_an_oversized_file_is_refused_not_cut():
    Path("a").write_bytes(b"a" * (MAX_BYTES + 1))
    with pytest.raises(UsageError, match="limit of 20 MB"):
        read_text(Path("a"))


@pytest.mark.parametrize("name", ["s.json", "my schema, v2.json", "schema"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_json_schema_file(server, extract, name, encoding):
    Path(name).write_text(json.dumps(SCHEMA, ensure_ascii=False), encoding)
    server.script({"total": "many"}, {"total": 10**30 + 1})
    assert extract(name) == (0, {"total": 10**30 + 1})
    assert "Größe" in str(server.bodies[0])


@pytest.mark.parametrize(
    "schema",
    [
        json.dumps(SCHEMA),
        "total:int",
        "total int: as in a/b.txt",
        "total int: see totals.py",
        "total 5|6, unit km/h|mph?",
    ],
)
def test_a_schema_given_in_place(server, extract, schema):
    server.script({"total": 5})
    assert extract(schema) == (0, {"total": 5})


@pytest.mark.parametrize("package", [False, True])
def test_a_python_schema_with_siblings_and_postponed_annotations(server, extract, package):
    folder = Path("shop_package" if package else "my shapes")
    folder.mkdir()
    (folder / "shop_units.py").write_text("from typing import Literal\nUnit = Literal['kg']\n")
    (folder / "order.py").write_text(
        "from __future__ import annotations\n"
        "from dataclasses import dataclass\n"
        "from pydantic import BaseModel\n"
        f"from {'.' * package}shop_units import Unit\n"
        "class Order(BaseModel):\n"
        "    lines: list[Line]\n"
        "@dataclass\n"
        "class Line:\n"
        "    unit: Unit\n"
        "if __name__ == '__main__':\n"
        "    raise SystemExit\n"
    )
    if package:
        (folder / "__init__.py").write_text("from .order import Order\n")
    server.script({"lines": [{"unit": "lb"}]}, {"lines": [{"unit": "kg"}]})
    assert extract(f"{folder}/order.py:Order") == (0, {"lines": [{"unit": "kg"}]})


FILES = {
    "invoice.py": "class Invoice: ...\nLIMIT = 3\n",
    "broken.py": "\nimport not_installed\n",
    "syntax.py": "class (:\n",
    "exits.py": "raise SystemExit(0)\n",
    "invoice.json": '{"type": "object",}',
    "sample.json": '{"vendor": "Acme"}',
    "wrong.json": '{"type": "thing"}',
    "deep.json": "[" * 100_000,
}
MISTYPED = [
    *("invoice", "invoice:Invoice", "invoice.pyy:Invoice", "pkg.invoice:Invoice", "invoic.py"),
    *("schemas/invoice", "my invoice.json", r"C:\invoice", "invoice.yaml", "invoice,json"),
]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        *[(name, f"There is no schema file {name}") for name in MISTYPED],
        ("invoice.jsn", "Did you mean invoice.json?"),
        ("invoice.py:Invoce", "invoice.py has no Invoce. Its classes: Invoice."),
        ("invoice.py", "Name a class"),
        ("invoice.py:Invoice", "Invoice"),
        ("invoice.py:LIMIT", "3"),
        ("broken.py:A", "broken.py, line 2: ModuleNotFoundError"),
        ("syntax.py:A", "SyntaxError"),
        ("exits.py:A", "SystemExit"),
        ("invoice.json", "invoice.json is not valid JSON"),
        ("sample.json", "sample.json is not a JSON Schema"),
        ("wrong.json", "JSON Schema: type"),
        ("deep.json", "nested too deeply"),
        ("./", "is a folder"),
        ("total flaot", "Did you mean float?"),
        ("", "expected a field name"),
    ],
)
def test_a_bad_schema_is_one_line_and_asks_no_model(server, extract, schema, message):
    for name, text in FILES.items():
        Path(name).write_text(text)
    code, errors = extract(schema)
    assert (code, errors.count("\n"), server.requests) == (2, 1, []), errors
    assert message in errors
