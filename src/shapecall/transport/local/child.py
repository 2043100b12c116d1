"""The program that hosts llama.cpp's server. It is run as a script and imports no shapecall.

It reads one JSON line of settings, answers with one JSON line once the model is loaded, and
ends when its standard input closes, which is when the parent ends, however that comes about.
"""

import json
import os
import sys
import threading
from http.client import HTTPConnection
from typing import Any


def main() -> None:
    settings = json.loads(sys.stdin.buffer.readline())
    sys.path[:] = settings["import_path"]
    # llama.cpp prints to standard output too; only the answer may reach the parent there.
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    watcher.start()
    server = _start(settings)
    address = server.listening_address
    print(json.dumps(_describe(address, settings["api_key"])), file=answer, flush=True)
    # Errors were wanted only to explain a failed start. Later ones can quote a prompt.
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    watcher.join()


def _start(settings: dict[str, Any]) -> Any:
    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [settings["api_key"]]
    params.ui = False
    params.endpoint_slots = False
    params.verbosity = 1
    params.warmup = False
    params.n_ctx = settings["context_size"]
    params.fit_params = settings["fit_to_memory"]
    params.n_predict = settings["reply_limit"]
    # Requests queue for one slot, so each has the whole context and none sways another's result.
    params.n_parallel = 1
    params.cache_ram_mib = 512
    params.sampling.temp = 0.0
    # Greedy thinking tends to loop, and on a CPU it takes minutes before the answer begins.
    params.enable_reasoning = 0
    params.default_template_kwargs = {"enable_thinking": "false"}
    params.cpuparams.n_threads = settings["reply_threads"]
    params.cpuparams_batch.n_threads = settings["prompt_threads"]
    params.cpuparams.poll = params.cpuparams_batch.poll = 0
    return xllamacpp.Server(params)


def _describe(address: str, api_key: str) -> dict[str, Any]:
    connection = HTTPConnection(address.removeprefix("http://"), timeout=30)
    connection.request("GET", "/props", headers={"Authorization": f"Bearer {api_key}"})
    props = json.load(connection.getresponse())
    connection.close()
    abilities = props["chat_template_caps"]
    return {
        "base_url": f"{address}/v1",
        "has_tools": abilities["supports_tools"] and abilities["supports_tool_calls"],
    }


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    main()
