"""What the bulk tests share: a server that answers from the document, and the command."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path


def document_of(request):
    return next(m["content"] for m in request.body["messages"] if m["role"] == "user")


def number_in(request):
    return int(re.search(r"\d+", document_of(request))[0])


def echo(request):
    return {"n": number_in(request)}


def asked(server):
    """The numbers of the documents sent since the last look."""
    numbers = sorted(map(number_in, server.requests))
    server.requests.clear()
    return numbers


def write_documents(count):
    Path("in").mkdir(exist_ok=True)
    for number in range(count):
        Path(f"in/{number:03}.txt").write_text(f"document {number}")


def rows(name="out.jsonl"):
    return [json.loads(line) for line in Path(name).read_text("utf-8").splitlines()]


def numbers(name="out.jsonl"):
    return [row["value"]["n"] for row in rows(name)]


def command(server, *arguments):
    """Later options win, so `arguments` may replace the schema, the model or the output."""
    model = ["-m", "openai-chat:test", "--base-url", server.url]
    return ["extract", *model, "--schema", "n int", "-o", "out.jsonl", *arguments]


def spawn(server, *arguments, before=lambda: None, **options):
    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ignored in a background test run.
        before()

    return subprocess.Popen(
        [sys.executable, "-m", "shapecall", *command(server, *arguments)],
        **{"stderr": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, **options},
        preexec_fn=prepare if os.name == "posix" else None,
    )


def runner(server, tmp_path, monkeypatch, capsys):
    """The command in this process and in an empty folder. Gives its code, stdout and stderr."""
    from shapecall.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr("shapecall.cli.terminal.show_log", lambda verbose: None)
    server.always(echo)
    return lambda *arguments: (main(command(server, *arguments)), *capsys.readouterr())
