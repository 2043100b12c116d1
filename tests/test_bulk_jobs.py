"""A bulk run from outside: failures, stops, resuming, cost, and the files it may replace."""

import itertools
import json
import os
import signal
import sqlite3
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest
from bulk_support import asked, echo, number_in, numbers, rows, runner, spawn, write_documents
from fake_server import Raw, Say, error

from shapecall.cli import main

JOURNAL, FAILURES = "out.jsonl.journal.sqlite", "out.jsonl.failures.jsonl"
AT_ONCE = {"retry-after-ms": "1"}
PRICED = ("-m", "openai-chat:gpt-4o-mini")  # $0.15 a million input tokens

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and limits")


@pytest.fixture
def run(server, tmp_path, monkeypatch, capsys):
    return runner(server, tmp_path, monkeypatch, capsys)


def test_failures_are_named_and_only_they_are_asked_again(server, run):
    write_documents(6)
    Path("in/empty.txt").touch()
    replies = {
        1: "I cannot",
        2: Say('{"n": ', stop="truncated"),
        3: error(400, code="context_length_exceeded"),
        4: error(500, headers=AT_ONCE),
    }
    server.always(lambda request: replies.get(number_in(request)) or echo(request))
    code, output, errors = run("in")
    assert (code, output) == (1, "")
    assert rows() == [{"source": f"in/00{n}.txt", "value": {"n": n}} for n in (0, 5)]
    assert [(row["source"], row["error"], row["reply"]) for row in rows(FAILURES)] == [
        ("in/001.txt", "InvalidOutputError", "I cannot"),
        ("in/002.txt", "TruncatedError", '{"n": '),
        ("in/003.txt", "ContextOverflowError", None),
        ("in/004.txt", "ProviderError", None),
        ("in/empty.txt", "UsageError", None),
    ]
    assert "in/001.txt" in errors
    assert "2 of 7 documents extracted, 5 failed" in errors

    asked(server), replies.clear(), os.remove("in/empty.txt")
    assert (run("in")[0], asked(server), numbers()) == (0, [1, 2, 3, 4], [*range(6)])
    assert sorted(os.listdir()) == ["in", "out.jsonl", JOURNAL]


def test_identical_moved_and_inserted_rows_are_paid_for_once(server, run):
    Path("t.csv").write_text("text\nd 1\nd 2\nd 1\n")
    assert (run("t.csv", "--column", "text")[0], asked(server), numbers()) == (0, [1, 2], [1, 2, 1])
    Path("t.csv").write_text("text\nd 3\nd 2\nd 1\n")
    assert (run("t.csv", "--column", "text")[0], asked(server), numbers()) == (0, [3], [3, 2, 1])


@pytest.mark.parametrize(
    ("change", "decides"),
    [
        (["--schema", "n int: the number"], True),
        (["-i", "Be exact."], True),
        (["-m", "openai-chat:other"], True),
        (["--temperature", "0"], True),
        (["--mode", "prompt"], True),
        (["--concurrency", "2", "--rpm", "9999", "--timeout", "9", "--max-attempts", "5"], False),
    ],
)
def test_what_decides_an_answer(server, run, change, decides):
    write_documents(1)
    assert (run("in")[0], run("in", *change)[0], run("in")[0]) == (0, 0, 0)
    assert len(server.requests) == 1 + decides


SHAPE = """
from decimal import Decimal
from pydantic import BaseModel, Field, field_serializer, field_validator
class Pay(BaseModel):
    cents: int = Field(validation_alias="n", serialization_alias="n")
    amount: Decimal
    id: int
    tag: str
    @field_validator("cents")
    @classmethod
    def scale(cls, n):
        assert n != {refused}
        return n * 100
    @field_serializer("tag")
    def mark(self, tag):
        return tag + "!"
class Defaults(BaseModel):
    tags: list[str] = []
"""


def test_saved_values_are_exact_and_meet_todays_validators(server, run):
    write_documents(3)
    amount = "12345678901234567890.1230"
    rest = f'"amount": {amount}, "id": {10**30 + 1}, "tag": "a\\u2028"'
    server.always(lambda request: f'```json\n{{"n": {number_in(request)}, {rest}}}\n```')
    Path("pay.py").write_text(SHAPE.format(refused=-1))
    for expected in ([0, 1, 2], []):
        assert (run("in", "--schema", "pay.py:Pay")[0], asked(server)) == (0, expected)
        value = {"n": 100, "amount": amount, "id": 10**30 + 1, "tag": "a\u2028!"}
        assert rows()[1]["value"] == value
    Path("pay.py").write_text(SHAPE.format(refused=1))
    assert run("in", "--schema", "pay.py:Pay")[0] == 1
    assert (set(asked(server)), numbers()) == ({1}, [0, 200])


@pytest.mark.parametrize(
    ("schema", "reply", "value"),
    [
        ("pay.py:Defaults", {"tags": None}, {"tags": []}),
        ('{"type": "array", "items": {"type": "integer"}}', [1, 2], [1, 2]),
        ('{"type": "string"}', '"[1]"', "[1]"),
        ('{"type": ["integer", "null"]}', "null", None),
    ],
)
def test_unusual_answers_are_reused_too(server, run, schema, reply, value):
    write_documents(1)
    Path("pay.py").write_text(SHAPE.format(refused=-1))
    server.script(reply)
    for _ in range(2):
        assert (run("in", "--schema", schema)[0], rows()[0]["value"]) == (0, value)
    assert len(server.requests) == 1


@posix_only
@pytest.mark.parametrize(("stop", "code"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_killed_run_pays_again_only_for_calls_in_flight(server, run, stop, code):
    write_documents(100)
    reached, released = threading.Event(), threading.Event()

    def reply(request):
        if number_in(request) == 90:
            reached.set()
        return Raw([released]) if number_in(request) in (0, 90) else echo(request)

    server.always(reply)
    with spawn(server, "in", "--concurrency", "2") as process:
        assert reached.wait(60)
        second = run("in")
        process.send_signal(getattr(signal, stop))
        assert process.wait(20) == code
        assert "Traceback" not in process.stderr.read()
    released.set(), asked(server), server.always(echo)
    assert (second[0], "Another run" in second[2]) == (2, True)
    assert numbers() == [*range(1, 90)] if stop == "SIGINT" else not os.path.exists("out.jsonl")
    assert (run("in")[0], asked(server), numbers()) == (0, [0, *range(90, 100)], [*range(100)])


@posix_only
def test_a_full_disk_loses_only_calls_in_flight(server, run):
    import resource

    write_documents(100)
    limit = (resource.RLIMIT_FSIZE, (300_000, 300_000))
    with spawn(server, "in", "--concurrency", "2", before=lambda: resource.setrlimit(*limit)) as p:
        assert (p.wait(60), "Cannot save progress" in p.stderr.read()) == (2, True)
    assert len(server.requests) > 10
    assert (run("in")[0], numbers()) == (0, [*range(100)])
    assert len(server.requests) <= 102


@pytest.mark.parametrize("is_in_place", [False, True])
def test_a_crash_on_either_side_of_the_rename(server, run, monkeypatch, is_in_place):
    def crash(draft, path):
        if is_in_place:
            os.replace(draft, path)
        raise OSError(28, "No space left on device")

    write_documents(1), run("in"), write_documents(2)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", crash)
        assert (run("in")[0], len(rows())) == (2, 1 + is_in_place)
    assert (run("in")[0], numbers(), asked(server)) == (0, [0, 1], [0, 1])


@pytest.mark.parametrize(
    ("reply", "most"),
    [
        (error(401), 8),
        (error(404, "no such model"), 8),
        (error(429, code="insufficient_quota"), 8),
        (error(400, "Unsupported parameter: temperature"), 24),
        (error(503, headers=AT_ONCE), 3 * 24),
    ],
)
def test_a_fault_that_dooms_all_stops_the_run_and_spares_the_output(server, run, reply, most):
    write_documents(100), run("in"), asked(server)
    server.always(reply)
    assert (run("in", "-i", "Again.")[0], numbers()) == (3, [*range(100)])
    assert len(server.requests) <= most


@pytest.mark.parametrize("count", [20, 100])
def test_a_server_that_dies_midway(server, run, count):
    write_documents(count)
    server.always(lambda request: echo(request) if number_in(request) < 10 else Raw("{", cut=True))
    code, _, errors = run("in", "--transport-retries", "0", "--concurrency", "1")
    assert (code, numbers(), "out.jsonl, which is incomplete" in errors) == (3, [*range(10)], True)
    asked(server), server.always(echo)
    assert (run("in")[0], asked(server)) == (0, [*range(10, count)])


def test_documents_that_always_break_the_server_cannot_block_the_rest(server, run):
    write_documents(25)
    broken = error(500, headers=AT_ONCE)
    server.always(lambda request: echo(request) if number_in(request) >= 20 else broken)
    assert [run("in", "--concurrency", "1")[0] for _ in range(3)] == [3, 1, 1]
    assert numbers() == [*range(20, 25)]


def test_an_output_that_is_not_the_jobs_own_needs_overwrite(server, run):
    write_documents(1)
    Path("out.jsonl").write_text("mine")
    assert (run("in")[0], server.requests, len(os.listdir())) == (2, [], 2)
    assert (run("in", "--overwrite")[0], numbers()) == (0, [0])
    for name in ("out.jsonl", FAILURES):
        Path(name).write_text("edited")
        assert (run("in")[0], Path(name).read_text()) == (2, "edited")
        os.remove(name)


def test_an_output_made_during_the_run_is_kept(server, run):
    write_documents(1)
    server.script(lambda request: Path("out.jsonl").write_text("mine") and echo(request))
    assert (run("in")[0], Path("out.jsonl").read_text()) == (2, "mine")
    assert (run("in", "--overwrite")[0], len(server.requests)) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["t.jsonl", "--column", "a", "-o", "./t.jsonl", "--overwrite"], "both an input"),
        ([".", "--column", "a", "-o", "t.jsonl", "--overwrite"], "both an input"),
        (["t.jsonl", "in", "-o", "t.jsonl", "--overwrite"], "both an input"),
        (["t.jsonl"], "--column"),
        (["t.jsonl", "--column", "b"], "It has: a"),
        (["in", "--column", "a"], "there is none"),
        (["in", "nowhere"], "Cannot read nowhere"),
        (["in", "-o", "out.xlsx"], ".csv or .jsonl"),
        (["in", "-o", "no/out.csv"], "no folder"),
        (["in", "--concurrency", "0"], "concurrency"),
        (["in", "--rpm", "nan"], "rpm"),
        (["in", "--max-cost", "1"], "no price"),
        (["in", "--date-order", "dmy"], "give --grounded"),
        (["in", "--report", "t.jsonl", "--overwrite"], "must end in .html"),
        (["in", "--report", "no/r.html"], "no folder"),
    ],
)
def test_bad_usage_asks_nothing_and_leaves_nothing(server, run, arguments, message):
    write_documents(1), Path("t.jsonl").write_text('{"a": "d 1"}')
    code, _, errors = run(*arguments)
    assert (code, server.requests, sorted(os.listdir())) == (2, [], ["in", "t.jsonl"])
    assert message in errors


@pytest.mark.parametrize(
    ("change", "message"),
    [("PRAGMA user_version = 99", "upgrade"), ("PRAGMA application_id = 1", "not a Shapecall")],
)
def test_a_journal_of_another_kind_is_left_alone(run, change, message):
    write_documents(1), run("in")
    with closing(sqlite3.connect(JOURNAL)) as journal:
        journal.execute(change)
    assert message in run("in")[2]
    Path(JOURNAL).write_text("notes " * 200)
    assert (run("in")[0], Path(JOURNAL).read_text()) == (2, "notes " * 200)


def test_max_cost_counts_calls_in_flight_and_failures(server, run):
    def reply(request):
        stop = "done" if number_in(request) else "truncated"
        return Say(json.dumps(echo(request)), stop=stop, usage=(1_000_000, 0))

    write_documents(12), server.always(reply)
    code, _, errors = run("in", *PRICED, "--max-cost", "1")
    assert (code, asked(server), numbers()) == (4, [*range(6)], [1, 2, 3, 4, 5])
    assert "$0.90" in errors
    assert (run("in", *PRICED, "--max-cost", "1.05")[0], asked(server)) == (1, [0, *range(6, 12)])
    assert run("in", *PRICED, "--max-cost", "1", "-i", "Again.")[0] == 4
    assert numbers() == [*range(1, 12)]


def test_max_cost_needs_token_counts(server, run):
    write_documents(5), server.always(Say('{"n": 1}', usage=(0, 0)))
    assert (run("in", *PRICED, "--max-cost", "1")[0], len(server.requests)) == (2, 1)


def test_stdout_gets_rows_in_order_and_all_that_was_paid_for(server, run):
    write_documents(6)
    replies = {1: "no", 4: error(401)}
    server.always(lambda request: replies.get(number_in(request)) or echo(request))
    code, output, errors = run("in", "-o", "-", "--concurrency", "1")
    assert [json.loads(line)["value"]["n"] for line in output.splitlines()] == [0, 2, 3]
    assert (code, "in/001.txt" in errors, os.listdir()) == (3, True, ["in"])


@pytest.mark.skipif(sys.platform != "linux", reason="needs a terminal")
def test_a_terminal_shows_progress(server, run):
    write_documents(3)
    ours, theirs = os.openpty()
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with open(ours, "rb", 0) as screen, spawn(server, "in", stderr=theirs, env=env) as process:
        os.close(theirs)
        shown = []
        with suppress(OSError):
            shown.extend(itertools.takewhile(bool, iter(lambda: screen.read(4096), None)))
    assert process.returncode == 0
    assert all(word in b"".join(shown) for word in (b"left, 3/3", b"/s, 0 failed, 45 tokens"))


def test_a_server_that_stays_down_never_shrinks_the_output(server, run):
    write_documents(12), run("in")
    down = error(503, headers=AT_ONCE)
    server.always(lambda request: echo(request) if number_in(request) < 5 else down)
    assert [run("in", "-i", "Again.")[0] for _ in range(3)] == [3, 3, 3]
    assert numbers() == [*range(12)]


def test_a_shell_pattern_may_name_the_jobs_own_files(server, run):
    Path("a.txt").write_text("d 1")
    assert [run(*os.listdir())[0] for _ in range(2)] == [0, 0]
    assert (numbers(), len(server.requests)) == ([1], 1)


def test_the_embedded_model(run, capsys):
    pytest.importorskip("xllamacpp")
    Path("t.csv").write_text("note\nMaria is 31 years old.\nOmar is 58 years old.\n")
    command = ["extract", "t.csv", "--column", "note", "-s", "name, age int", "-o", "out.csv"]
    assert (main([*command, "-m", "local:tiny"]), main([*command, "-m", "local:tiny"])) == (0, 0)
    assert Path("out.csv").read_text("utf-8").split()[1:] == ["t.csv:2,Maria,31", "t.csv:3,Omar,58"]
    assert "(2 from the journal)" in capsys.readouterr().err
