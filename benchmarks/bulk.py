"""Documents a second, CPU time and peak memory of `shapecall extract -o`, start-up included.

    python benchmarks/bulk.py [COUNT ...]

The server is in this process and answers every request at once with the same valid reply.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/invoice.py"
VALUE = {"vendor": "Acme Tools Ltd", "total": 1250.5, "currency": "EUR", "due_date": "2027-03-15"}
CHOICE = {"message": {"role": "assistant", "content": json.dumps(VALUE)}, "finish_reason": "stop"}
BODY = json.dumps({"choices": [CHOICE], "usage": {"prompt_tokens": 200, "completion_tokens": 40}})
REPLY = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(BODY)}\r\n\r\n"


class Instant(asyncio.Protocol):
    requests = 0

    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, _, body = self.received.partition(b"\r\n\r\n")
        if body and len(body) == int(re.search(rb"(?i)content-length: (\d+)", head)[1]):
            self.received = b""
            Instant.requests += 1
            self.transport.write((REPLY + BODY).encode())


def serve():
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(loop.create_server(Instant, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"


def write_inputs(folder, count):
    (folder / "grounded.py").write_text(EXAMPLE.read_text())
    (folder / "plain.py").write_text(re.sub(r"Grounded\[(\w+)\]", r"\1", EXAMPLE.read_text()))
    (folder / "files").mkdir()
    with (folder / "table.csv").open("w") as table:
        table.write("id,text\n")
        for number in range(count):
            text = f"Invoice {number} from Acme Tools Ltd. Total 1250.50 EUR due 2027-03-15. " * 3
            table.write(f"{number},{text}\n")
            (folder / "files" / f"{number}.txt").write_text(text)


def measure(label, shape, folder, url, count, arguments, requests):
    model = ["-m", "openai-chat:gpt-6-luna", "--base-url", url, "--schema", f"{shape}.py:Invoice"]
    command = [sys.executable, "-m", "shapecall", "extract", *model, *arguments]
    Instant.requests, started = 0, time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    with (folder / arguments[-1]).open() as output:
        rows = sum("Acme" in line for line in output)
    assert (status, rows, Instant.requests) == (0, count, requests)
    megabytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    cpu = used.ru_utime + used.ru_stime
    figures = f"{seconds:.1f} | {count / seconds:,.0f} | {cpu:.1f} | {megabytes:.0f}"
    print(f"| {label} | {shape} | {count:,} | {figures} |", flush=True)


def main():
    url = serve()
    print("| Run | Fields | Documents | Seconds | A second | CPU seconds | Peak MB |")
    print("|---" * 7 + "|")
    for count in map(int, sys.argv[1:] or (10_000, 100_000)):
        with tempfile.TemporaryDirectory() as name:
            write_inputs(folder := Path(name), count)
            for shape in ("plain", "grounded"):
                files = ["files", "-o", f"{shape}.jsonl"]
                table = ["table.csv", "--column", "text", "-o", f"{shape}.csv"]
                measure("Folder to JSON Lines", shape, folder, url, count, files, count)
                measure("CSV to CSV", shape, folder, url, count, table, count)
                measure("The same, resumed", shape, folder, url, count, table, 0)


if __name__ == "__main__":
    main()
