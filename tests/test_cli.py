"""`shapecall extract`, run as a real process against a scripted server and the embedded model."""

import gzip
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from fake_server import Raw, Say, error

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "shapecall"]
TEXT = str(ROOT / "examples/invoice.txt")
INVOICE = f"{ROOT}/examples/invoice.py:Invoice"
VALUE = {"vendor": "Acme Tools Ltd", "total": 1250.5, "currency": "EUR", "due_date": "2027-03-15"}
HOSTILE = "\x1b]0;title\x07 \x9b2J \x7f \u202e \r"

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs terminals and signals")


def shapecall(*arguments, env=None, **options):
    options = {"stdout": subprocess.PIPE, "encoding": "utf-8", **options}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    env = {**os.environ, "PYTHONIOENCODING": "utf-8", **(env or {})}
    return subprocess.run([*COMMAND, *arguments], stderr=subprocess.PIPE, env=env, **options)


@pytest.fixture
def model(server):
    return ["-m", "openai-chat:test", "--base-url", server.url]


@pytest.fixture
def extract(model, tmp_path):
    def run(*arguments, schema=INVOICE, **options):
        return shapecall("extract", *model, "--schema", schema, *arguments, cwd=tmp_path, **options)

    return run


def value_of(process):
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def assert_fails(process, code, message):
    assert (process.returncode, process.stdout or "") == (code, ""), process.stderr
    assert message in process.stderr
    assert process.stderr.count("\n") == 1


def test_a_file_gives_its_value_and_nothing_else(server, extract):
    server.script(VALUE)
    process = extract(TEXT, "-i", "Be exact.", "--max-tokens", "99", "--temperature", "0")
    assert (value_of(process), process.stderr) == (VALUE, "")
    [body] = server.bodies
    assert Path(TEXT).read_text() in body["messages"][-1]["content"]
    assert "Be exact." in body["messages"][0]["content"]
    assert (body["temperature"], body.get("max_tokens") or body["max_completion_tokens"]) == (0, 99)


@pytest.mark.parametrize("arguments", [[], ["-"]])
def test_standard_input_reaches_the_model_normalized(server, extract, arguments):
    server.script({"vendor": "Café"})
    process = extract(*arguments, schema="vendor, due date?", input="From Cafe\u0301\xa0Nord")
    assert value_of(process)["vendor"] == "Café"
    assert "From Café Nord" in server.bodies[0]["messages"][-1]["content"]


def test_verbose_shows_attempts_repairs_retries_and_tokens(server, extract):
    busy = error(503, headers={"retry-after-ms": "1"})
    server.script(busy, {**VALUE, "total": -1}, f"```json\n{json.dumps(VALUE)}\n```")
    process = extract(TEXT, "--verbose")
    assert value_of(process) == VALUE
    assert re.search(
        r"503.*attempt 1: total: .*-1.*attempt 2: valid\nrepairs: (?!none).*tokens: [1-9]",
        process.stderr,
        re.DOTALL,
    )


def test_every_attempt_is_used_and_then_the_exit_code_is_1(server, extract):
    server.always({**VALUE, "vendor": " "})
    process = extract(TEXT, "--max-attempts", "9")
    assert (process.returncode, process.stdout, len(server.requests)) == (1, "", 9)
    assert "must not be blank" in process.stderr


@pytest.mark.parametrize(
    ("reply", "code", "message"),
    [
        (Say(json.dumps(VALUE), stop="truncated"), 1, "token"),
        (error(401, "bad\nkey"), 3, "bad key"),
    ],
)
def test_a_failure_is_one_line_and_its_exit_code(server, extract, reply, code, message):
    server.always(reply)
    assert_fails(extract(TEXT), code, message)


def test_a_dead_server(extract):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        process = extract(TEXT, "--base-url", f"http://{address}/v1", "--transport-retries", "0")
    assert_fails(process, 3, address)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.txt"], "Cannot read missing.txt"),
        (["."], "no documents"),
        ([], "standard input is empty"),
        ([TEXT, "--mode", "nice"], "nice"),
        ([TEXT, "--max-attempts", "0"], "attempts"),
        ([TEXT, "--timeout", "soon"], "--timeout"),
        ([TEXT, "--encoding", "nope"], "Unknown encoding"),
        ([TEXT, "--base-url", ""], "--base-url"),
        ([TEXT, "--frobnicate"], "--frobnicate"),
    ],
)
def test_bad_usage_asks_no_model(server, extract, arguments, message):
    assert_fails(extract(*arguments), 2, message)
    assert not server.requests


def test_the_key_goes_with_base_url_only(server, extract):
    server.always(VALUE)
    keys = {"SHAPECALL_API_KEY": "for-base-url", "OPENAI_API_KEY": "for-openai"}
    assert value_of(extract(TEXT, env=keys)) == VALUE
    env = {**keys, "SHAPECALL_MODEL": "openai-chat:from-env", "OPENAI_BASE_URL": server.url}
    assert value_of(shapecall("extract", TEXT, "--schema", INVOICE, env=env)) == VALUE
    sent = [(sent.body["model"], sent.headers["authorization"]) for sent in server.requests]
    assert sent == [("test", "Bearer for-base-url"), ("from-env", "Bearer for-openai")]


def test_a_binary_file_is_refused(extract, tmp_path):
    (tmp_path / "a.txt").write_bytes(gzip.compress(Path(TEXT).read_bytes(), mtime=0))
    assert_fails(extract("a.txt"), 2, "a.txt is not text")


def test_a_guessed_code_page_is_named_and_can_be_overruled(server, extract, tmp_path):
    server.always({"vendor": "Hôtel à Paris"})
    (tmp_path / "a.txt").write_bytes("Vendor: Hôtel à Paris\nTotal: £12".encode("cp1252"))
    assert "a.txt is not Unicode" in extract("a.txt", schema="vendor str").stderr
    assert extract("a.txt", "--encoding", "cp1252", schema="vendor str").stderr == ""
    assert all("Hôtel à Paris" in body["messages"][-1]["content"] for body in server.bodies)


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252"])
def test_output_is_exact_on_any_encoding(server, extract, tmp_path, encoding):
    (tmp_path / "pay.py").write_text(
        "from decimal import Decimal\n"
        "from pydantic import BaseModel, Field\n"
        "class Pay(BaseModel):\n"
        "    payer: str = Field(alias='from')\n"
        "    amount: Decimal\n"
        "    id: int\n"
    )
    amount = "12345678901234567890.123"
    server.script(f'{{"from": "Café 株 🙂", "amount": {amount}, "id": {10**30 + 1}}}')
    process = extract(TEXT, schema="pay.py:Pay", env={"PYTHONIOENCODING": encoding})
    assert value_of(process) == {"from": "Café 株 🙂", "amount": amount, "id": 10**30 + 1}
    assert ("株" in process.stdout) == (encoding == "utf-8")


def test_control_characters_never_reach_the_terminal(server, extract):
    server.script(HOSTILE, {"vendor": HOSTILE}, error(400, HOSTILE))
    valid = extract(TEXT, "--verbose", schema="vendor str", encoding=None)
    assert value_of(valid) == {"vendor": HOSTILE}
    others = [extract(name, encoding=None) for name in (TEXT, HOSTILE, f"--{HOSTILE[:9]}")]
    for process in (valid, *others):
        shown = (process.stdout + process.stderr).decode()
        assert "]0;title" in shown
        assert all(line.isprintable() for line in shown.split(os.linesep))


def test_a_schema_file_that_prints_and_has_a_faulty_validator(server, extract, tmp_path):
    (tmp_path / "shapes").mkdir()
    (tmp_path / "shapes/email.py").write_text(
        "from pydantic import BaseModel\n"
        "print('loading')\n"
        "class Email(BaseModel):\n"
        "    size: int\n"
        "    def model_post_init(self, context):\n"
        "        print('checking')\n"
        "        1 / self.size\n"
    )
    server.script({"size": 1}, {"size": 0})
    process = extract(TEXT, schema="shapes/email.py:Email")
    assert value_of(process) == {"size": 1}
    assert process.stderr.startswith("loading\nchecking\n")
    process = extract(TEXT, schema="shapes/email.py:Email")
    assert (process.returncode, process.stdout) == (1, "")
    assert re.search(r"ZeroDivisionError.*email\.py, line 7", process.stderr)
    assert "Traceback" not in process.stderr


@posix_only
def test_a_terminal_is_not_waited_on(extract):
    ours, theirs = os.openpty()
    with open(ours), open(theirs) as terminal:
        assert_fails(extract(stdin=terminal), 2, "No input")


@posix_only
def test_a_closed_pipe_ends_quietly(server, extract):
    server.script(VALUE)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        process = extract(TEXT, stdout=pipe)
    assert (process.returncode, process.stderr) == (141, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_not_success(server, extract):
    server.script(VALUE)
    with open("/dev/full", "w") as full:
        assert_fails(extract(TEXT, stdout=full), 2, "Cannot write the result")


@posix_only
def test_ctrl_c_ends_a_blocked_call(server, model):
    asked, released = threading.Event(), threading.Event()
    server.script(lambda request: asked.set() or Raw([released]))
    with subprocess.Popen(
        [*COMMAND, "extract", TEXT, "--schema", INVOICE, *model],
        stderr=subprocess.PIPE,
        # A test run in the background ignores SIGINT, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert asked.wait(20)
        process.send_signal(signal.SIGINT)
        assert (process.wait(20), process.stderr.read()) == (130, b"shapecall: Interrupted.\n")
    released.set()


def test_help_is_in_the_docs_and_loads_nothing_heavy():
    env = {"COLUMNS": "80", "PYTHONPROFILEIMPORTTIME": "1"}
    process = shapecall("extract", "--help", env=env)
    assert not re.search("pydantic|urllib3|chardet|shapecall.errors", process.stderr)
    [documented] = re.findall("```text\n(.*?)```", (ROOT / "docs/cli.md").read_text(), re.DOTALL)

    def words(text):
        # From Python 3.13, "-s SCHEMA, --schema SCHEMA" reads "-s, --schema SCHEMA".
        return re.sub(r"(-\w) [A-Z]+,", r"\1,", text).split()

    assert words(documented) == words(process.stdout)


def test_the_docs_first_example_on_the_embedded_model():
    pytest.importorskip("xllamacpp")
    [(command, output)] = re.findall(
        r"\$ shapecall (.*)\n(.*\n)", (ROOT / "docs/cli.md").read_text()
    )
    process = shapecall(*shlex.split(command), cwd=ROOT)
    assert (value_of(process), process.stdout) == (VALUE, output)
