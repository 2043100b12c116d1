"""What a bulk run reads and writes: folders, tables, pages, PDFs, and CSV for Excel."""

import csv
import datetime
import io
import json
import os
import sys
import zipfile
from pathlib import Path

import pytest
from bulk_support import document_of, number_in, numbers, rows, runner, write_documents

from shapecall.cli import main

TEXTS = ['Müller, "Söhne"; 12,50 €\nBäckerei | Straße', "Hôtel à Paris"]
PNG = b"\x89PNG\r\n\x1a\n" + bytes(30)


@pytest.fixture
def run(server, tmp_path, monkeypatch, capsys):
    return runner(server, tmp_path, monkeypatch, capsys)


@pytest.fixture
def read(server, run):
    """Gives, by source, the text that the model got, `file` for a file, or the failure."""

    def reply(request):
        content = document_of(request)
        return {"text": content if isinstance(content, str) else "file"}

    def read(*arguments):
        server.always(reply)
        code, _, errors = run(*arguments, "--schema", "text str")
        if code > 1:
            return errors
        failed = rows("out.jsonl.failures.jsonl") if code else []
        found = {row["source"]: row["value"]["text"] for row in rows()}
        return found | {row["source"]: f"FAILED {row['message']}" for row in failed}

    return read


@pytest.mark.skipif(sys.platform != "linux", reason="needs links, pipes and any byte in a name")
def test_a_folder_is_sorted_and_all_that_is_left_out_is_counted(run):
    write_documents(2)
    for name in ("in/.git/a", "in/.env", "in/0/z.md", "secret", os.fsdecode(b"in/caf\xe9.txt")):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("d 7")
    for name, target in {"out": "../secret", "loop": ".", "env": ".env", "z": "001.txt"}.items():
        os.symlink(target, f"in/{name}")
    os.mkfifo("in/pipe")
    Path("in/s.json").write_text('{"properties": {"n": {"type": "integer"}}}')
    for own in (1, 3):
        code, _, errors = run("in", "-o", "in/out.jsonl", "--schema", "in/s.json")
        sources = [row["source"].removeprefix("in/") for row in rows("in/out.jsonl")]
        assert (code, sources) == (0, ["0/z.md", "000.txt", "001.txt", "caf\\xe9.txt", "z"])
        for count in ("3 hidden", "1 links that lead", "1 links to", "1 pipes", f"{own} files of"):
            assert count in errors


def test_one_document_needs_no_output_and_two_do(server, run, capsys):
    write_documents(2), Path("a.png").write_bytes(PNG), server.script({"n": 5})
    command = ["extract", "-m", "openai-chat:test", "--base-url", server.url, "-s", "n int"]
    assert (main([*command, "in"]), "give -o" in capsys.readouterr().err) == (2, True)
    assert (main([*command, "a.png"]), capsys.readouterr().out) == (0, '{"n":5}\n')
    assert "data:image/png" in str(server.bodies[0])
    assert (main([*command, "a.png", "-m", "local:tiny"]), run("in/001.txt")[0]) == (2, 0)
    assert numbers() == [1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t|")
def test_a_table_as_people_save_it(read, encoding, separator):
    table = [["Notes"], [], ["id", " NOTES "], [1, TEXTS[0]], ["", ""], [2, TEXTS[1]]]
    with open("t.csv", "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(table)
    assert read("t.csv", "--column", "notes") == {"t.csv:4": TEXTS[0], "t.csv:6": TEXTS[1]}


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ('text\na, b; c\n"d,\ne"\n5" pipe', ["a, b; c", "d,\ne", '5" pipe']),
        ("id;text\n1;one, text, two, three", ["one, text, two, three"]),
        ('text\n"a  \n \nb "', ["a\n\nb"]),
        ("text,Text\na,b", ["a"]),
        ("id,text\n1,text\nid,text\n2,b", ["text", "b"]),
        (
            "id,text\n1,a, b\n2,\n3",
            ["FAILED Row 2 has more", "FAILED t.csv:3 is", "FAILED t.csv:4"],
        ),
        ("id,text\n1," + "long " * 60_000 + "end", ["long " * 60_000 + "end"]),
        (
            '{"Text": "a"}\n\nnot JSON\n{"text": {"b": 1}}\n{}',
            ["a", '{"b":1}', *["FAILED Line"] * 2],
        ),
    ],
    ids=range(8),
)
def test_odd_rows_are_whole_or_named(read, table, expected):
    Path("t.csv").write_text(table)
    found = read("t.csv", "--column", "text").values()
    for text, start in zip(found, expected, strict=True):
        assert text.startswith(start) if "FAILED" in start else text == start


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("text,id,text\na,1,b", "more than one column"),
        ('id,text\n1,"open\n2,b', "unmatched quote"),
        ("id;body\n1;a", "It has: id, body"),
        ("id,text\n", "no documents"),
        ("\n", "is empty"),
    ],
)
def test_an_ambiguous_table_costs_nothing(server, read, table, message):
    Path("t.csv").write_text(table)
    assert (message in read("t.csv", "--column", "text"), server.requests) == (True, [])


def test_a_code_page_is_found_late_in_a_large_table(read):
    Path("t.csv").write_bytes(f"a,text\n{'x' * 2**21},b\n1,{TEXTS[1]}".encode("cp1252"))
    assert read("t.csv", "--column", "text")["t.csv:3"] == TEXTS[1]


def test_a_workbook(read):
    book = pytest.importorskip("openpyxl").Workbook()
    cells = [TEXTS[0], datetime.date(2027, 3, 15), 5.0, "a_x000D_\nb", "=A1", "#N/A"]
    for row in [["Title"], [], ["Text"], *([cell] for cell in cells)]:
        book.active.append(row)
    for title, header in {"Other": "sum", "More": "text", "Hidden": "text"}.items():
        sheet = book.create_sheet(title)
        sheet.append([None, header]), sheet.append([1, title])
    sheet.sheet_state = "hidden"
    book.save("t.xlsx")
    assert read("t.xlsx", "--column", "text") == {
        "t.xlsx:Sheet:4": TEXTS[0],
        "t.xlsx:Sheet:5": "2027-03-15",
        "t.xlsx:Sheet:6": "5",
        "t.xlsx:Sheet:7": "a\nb",
        "t.xlsx:Sheet:8": "FAILED Cell A8 is a formula with no saved value.",
        "t.xlsx:Sheet:9": "FAILED Cell A9 holds the error #N/A.",
        "t.xlsx:More:2": "More",
    }
    with zipfile.ZipFile("t.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(70_000_000))
    assert "unpacks to" in read("t.xlsx", "--column", "text")
    for name, data in {"t.xlsx": b"no workbook", "t.xls": b"\xd0\xcf\x11\xe0" + bytes(99)}.items():
        Path(name).write_bytes(data)
        assert "not an .xlsx" in read(name, "--column", "text")


@pytest.mark.parametrize("encoding", ["iso8859-2", "utf-8", "utf-16"])
def test_html_is_its_visible_text(read, encoding):
    pytest.importorskip("selectolax")
    page = (
        '<meta charset="iso-8859-2"><style>p{}</style><script>var a = "<p>"</script><!-- no -->'
        "<p>Ś<b>l</b>ą\n  sk &amp;<br>Co<table><tr><td>1<td>2<tr><td>3</table><pre>a\nb</pre>"
        f"<input value=9>{'<div>' * 2000}deep"
    )
    Path("a.html").write_bytes(page.encode(encoding))
    assert read("a.html") == {"a.html": "Ślą sk &\nCo\n1 | 2\n3\na\nb\n9\ndeep"}


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("$12<sup>99</sup> 1,250<sup>1</sup> $3.<sup>50</sup> 4<sup>th", "$12⁹⁹ 1,250¹ $3.50 4th"),
        ("<del>20</del><ins>15</ins>", "~~20~~ 15"),
        ('<div class="d-flex"><span>2</span><span>15.00</span></div>', "2 15.00"),
        ("<input type=radio value=a>Yes <input type=RADIO checked>No", "[ ] Yes [x] No"),
        ("<select><option>Red<option selected>Blue</select>", "Red\nBlue [x]"),
        ("a<input type=password value=secret><input type=hidden value=1>", "a"),
        ("<table><tr><td><p>a<td><td><div>5<tr><td colspan=2>Sum<td>5", "a | | 5\nSum | | 5"),
        ("<table><tr><td>a<td>b<tr><td><td colspan=x>c<td>d", "a | b\n| c | d"),
        ("<div>" * 10_001, "FAILED a.html is nested deeper than the limit of 10,000 elements."),
    ],
    ids=range(9),
)
def test_html_keeps_what_its_layout_says(read, page, text):
    pytest.importorskip("selectolax")
    Path("a.html").write_text(page)
    assert read("a.html") == {"a.html": text}


def pdf(*pages, password=None, filled=None):
    pypdf = pytest.importorskip("pypdf")
    writer = pypdf.PdfWriter()

    def parse(text):
        return pypdf.generic.read_object(io.BytesIO(text.encode() + b" "), writer)

    def stream(drawing, entries="<< >>"):
        made = pypdf.generic.DecodedStreamObject()
        made.update(parse(entries)), made.set_data(drawing.encode())
        return made

    fonts = "/Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    for drawing in pages:
        page = writer.add_blank_page(200, 200)
        page.update(parse(f"<< {fonts} >>"))
        page.replace_contents(stream(drawing))
    if filled:
        look = writer._add_object(stream(filled, f"<< /Subtype /Form /BBox [0 0 99 99] {fonts} >>"))
        widget = f"/Subtype /Widget /FT /Tx /Rect [0 100 99 199] /AP << /N {look.idnum} 0 R >>"
        writer.add_annotation(0, parse(f"<< /Type /Annot {widget} >>"))
        writer.root_object.update(parse("<< /AcroForm << /Fields [] >> >>"))
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(data := io.BytesIO())
    return data.getvalue()


def test_a_pdf_is_text_only_if_text_holds_all_of_it(read):
    pytest.importorskip("pypdfium2")
    one, two = (f"BT /F 9 Tf 9 9 Td ({text}) Tj ET\n" for text in ("one", "two"))
    scan = "q 200 0 0 200 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID a EI Q\n"
    cases = {
        "text.PDF": (pdf(one, "", two), "one\n\n\n\ntwo"),
        "logo.pdf": (pdf(scan.replace("200", "20") + one), "one"),
        "no-copying.pdf": (pdf(two, password=""), "two"),
        "form.pdf": (pdf(one, filled=two), "one two"),
        "partly.pdf": (pdf(one, scan), "file"),
        "stamped.pdf": (pdf(scan + one), "file"),
        "photo": (PNG, "file"),
        "locked.pdf": (pdf(one, password="a"), "FAILED locked.pdf needs a password."),
        "blank.pdf": (pdf(""), "FAILED blank.pdf is empty."),
        "broken.pdf": (b"%PDF-1.4", "FAILED broken.pdf is not a readable PDF."),
    }
    for name, (data, _) in cases.items():
        Path(name).write_bytes(data)
    assert read(*cases) == {name: text for name, (_, text) in cases.items()}


def test_csv_for_excel(server, run):
    Path("=a").write_text("first"), Path("b").write_text("second")
    texts = ["=1+1", " @a", "-2+3", "-12.50", "00123", "1234567890123456", "é,\n"]
    server.script(
        {"source": "s", "to": None, "n": -5, "tags": ["a", 1], "t": dict(enumerate(texts))},
        {"to": {"city": "Köln"}, "n": 10**20, "+late": True},
    )
    assert run("=a", "b", "-s", '{"type": "object"}', "-o", "o.csv", "--concurrency", "1")[0] == 0
    assert Path("o.csv").read_bytes().startswith(b"\xef\xbb\xbfsource,")
    guarded = ["'=1+1", "' @a", "'-2+3", "-12.50", "'00123", "'1234567890123456", "é,\n"]
    with open("o.csv", encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            [
                "source",
                "value.source",
                "to.city",
                "n",
                "tags",
                *(f"t.{n}" for n in range(7)),
                "'+late",
            ],
            ["'=a", "s", "", "-5", '["a",1]', *guarded, ""],
            ["b", "", "Köln", f"'{10**20}", "", *[""] * 7, "true"],
        ]


@pytest.fixture
def table(server, run):
    """Gives the lines of the CSV for these answers."""

    def table(schema, *answers):
        write_documents(len(answers)), server.always(lambda request: answers[number_in(request)])
        assert run("in", "-s", schema, "-o", "o.csv")[0] == 0
        return Path("o.csv").read_text("utf-8-sig").splitlines()

    return table


def test_no_separator_in_a_cell_lets_a_formula_out(table):
    lines = table("a str", {"a": "x;=1+1"}, {"a": "x\t=1+1"}, {"a": "x"})
    assert [line.partition(",")[2] for line in lines[1:]] == ['"x;=1+1"', '"x\t=1+1"', "x"]


def test_codes_are_not_left_for_excel_to_read_as_numbers_or_days(table):
    codes, others = ["-007", "00.5", "1.5E3", "3/4", "10-12"], ["0.5", "-7", "2026-01-02"]
    lines = table("a str", *({"a": text} for text in codes + others))
    assert [line.split(",")[1] for line in lines[1:]] == [f"'{code}" for code in codes] + others


def test_the_columns_are_the_schemas_whatever_the_documents_hold(table):
    lines = table("a?, b {x int, y int}?, c int, d?", {"c": 1}, {"c": 2, "a": "z"})
    assert lines == ["source,a,b.x,b.y,c,d", "in/000.txt,,,,1,", "in/001.txt,z,,,2,"]


def test_the_columns_of_a_class_are_those_that_it_writes(table):
    Path("s.py").write_text(
        "from pydantic import BaseModel, Field\n"
        "class City(BaseModel):\n"
        "    name: str = Field(serialization_alias='Name')\n"
        "class Order(BaseModel):\n"
        "    to: City | None\n"
        "    n: int = Field(exclude=True)\n"
    )
    assert table("s.py:Order", {"to": None, "n": 1}) == ["source,to.Name", "in/000.txt,"]


def test_keys_without_end_stay_in_one_cell(table):
    maps = [{f"{row}-{key}": key for key in range(600)} for row in range(2)]
    lines = table('{"type": "object"}', *({"n": 1, "map": one} for one in maps))
    header, *found = csv.reader(lines)
    assert (header, [json.loads(row[2]) for row in found]) == (["source", "n", "map"], maps)
