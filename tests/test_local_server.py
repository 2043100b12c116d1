"""The embedded server, on the real tiny model. Its life cycle is tested in fresh interpreters."""

import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import jsonschema_rs
import pytest
import urllib3

from shapecall.errors import ProviderError, UsageError
from shapecall.output.strict import form_of
from shapecall.transport.local import machine, serve, weights

pytest.importorskip("xllamacpp")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PRELUDE = """
import os, signal, sys, time, urllib3
from pathlib import Path
from shapecall.errors import ShapecallError
from shapecall.transport.local import serve

def answers(server):
    body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
    headers = {"Authorization": "Bearer " + server.api_key}
    url = server.base_url + "/chat/completions"
    return urllib3.request("POST", url, json=body, headers=headers, timeout=60).status == 200

def server_pid():
    from shapecall.transport import local
    return local._running["tiny"]._process.pid

def failure(name):
    try:
        serve(name)
    except ShapecallError as error:
        return f"{type(error).__name__}: {error}"
"""


def run(program, **variables):
    command = [sys.executable, "-X", "dev", "-c", PRELUDE + program]
    env = os.environ | variables
    return subprocess.run(
        command, env=env, capture_output=True, text=True, timeout=120, start_new_session=True
    )


def output_of(program, **variables):
    done = run(program, **variables)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def post(server, path, body, key=None):
    headers = {"Authorization": f"Bearer {key or server.api_key}"}
    url = server.base_url.removesuffix("/v1") + path
    with urllib3.PoolManager() as pool:
        return pool.request("POST", url, json=body, headers=headers, timeout=60)


def ask(server, text, **options):
    body = {"messages": [{"role": "user", "content": text}], **options}
    reply = post(server, "/v1/chat/completions", body)
    assert reply.status == 200, reply.data
    return reply.json()


def context_of(server):
    body = {"messages": [{"role": "user", "content": "word " * 20_000}]}
    return post(server, "/v1/chat/completions", body).json()["error"]["n_ctx"]


def text_of(reply):
    return reply["choices"][0]["message"]["content"]


def format_of(form):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": form.schema}}


def stops(base_url):
    address = urlsplit(base_url)
    for _ in range(400):
        try:
            socket.create_connection((address.hostname, address.port), timeout=5).close()
        except ConnectionError:
            return True
        time.sleep(0.05)
    return False


@pytest.fixture
def tiny():
    return serve("tiny")


def test_answers_greedily(tiny):
    replies = {text_of(ask(tiny, "What is the capital of France?", max_tokens=12)) for _ in "abc"}
    assert len(replies) == 1
    assert "Paris" in replies.pop()
    assert (tiny.has_tools, context_of(tiny)) == (False, 8192)


def test_listens_on_loopback_behind_a_key(tiny):
    assert urlsplit(tiny.base_url).hostname == "127.0.0.1"
    assert tiny.api_key not in repr(tiny)
    assert post(tiny, "/v1/chat/completions", {"messages": []}, key="wrong").status == 401


def test_a_reply_that_never_ends_is_cut(tiny):
    reply = ask(tiny, "Count.", ignore_eos=True)
    assert reply["choices"][0]["finish_reason"] == "length"
    assert reply["usage"]["completion_tokens"] == 512


def test_concurrent_requests_are_all_answered(tiny):
    with ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(lambda _: ask(tiny, "Hi", max_tokens=2), range(32)))
    assert [reply["usage"]["completion_tokens"] for reply in replies] == [2] * 32


def test_threads_share_one_server_which_is_quiet_and_needs_no_hub(tiny):
    done = run("""
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(4) as pool:
    (server,) = set(pool.map(serve, ["tiny"] * 4))
assert answers(server)
assert not {"huggingface_hub", "numpy", "xllamacpp"} & sys.modules.keys()
""")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("ending", ["sys.exit()", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_stops_with_the_process(tiny, ending):
    done = run(f"print(serve('tiny').base_url, flush=True); {ending}")
    assert done.returncode in (0, -signal.SIGKILL)
    assert stops(done.stdout.strip())


def test_survives_a_caught_ctrl_c(tiny):
    program = """
signal.signal(signal.SIGINT, signal.default_int_handler)
server = serve("tiny")
try:
    os.killpg(0, signal.SIGINT)
    time.sleep(30)
except KeyboardInterrupt:
    print(answers(server), serve("tiny") is server)
"""
    assert output_of(program) == "True True"


def test_is_started_again_after_it_died(tiny):
    program = """
first = serve("tiny")
os.kill(server_pid(), signal.SIGKILL)
while serve("tiny") is first:
    time.sleep(0.01)
print(answers(serve("tiny")))
"""
    assert output_of(program) == "True"


def test_a_fork_shares_the_server_and_leaves_it_running(tiny):
    program = """
server = serve("tiny")
if os.fork() == 0:
    print(serve("tiny") is server, answers(server))
    sys.exit()
os.wait()
print(serve("tiny") is server, answers(server))
"""
    assert output_of(program).split() == ["True"] * 4


def test_a_fork_outlives_its_parent_and_replaces_a_dead_server(tiny):
    program = """
server, parent = serve("tiny"), os.getpid()
if os.fork() == 0:
    while os.getppid() == parent:
        time.sleep(0.01)
    print(answers(server))
    os.kill(server_pid(), signal.SIGKILL)
    while serve("tiny") is server:
        time.sleep(0.01)
    print(answers(serve("tiny")))
"""
    assert output_of(program).split() == ["True"] * 2


@linux_only
def test_no_key_reaches_the_servers_environment_or_command_line(tiny):
    program = """
print(serve("tiny").api_key)
print([Path(f"/proc/{server_pid()}/{name}").read_bytes() for name in ("environ", "cmdline")])
"""
    names = ["OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "SHAPECALL_API_KEY", "CUDA_API_KEY", "OTHER"]
    own_key, seen = output_of(program, **dict.fromkeys(names, "sk-made-up")).splitlines()
    assert "child.py" in seen
    assert "sk-made-up" not in seen
    assert own_key not in seen


def test_bad_names_and_files_are_one_clear_line(tmp_path):
    (tmp_path / "page.gguf").write_text("<html>")
    (tmp_path / "cut.gguf").write_bytes(b"GGUF\3\0\0\0")
    for name, kind, words in [
        ("tiy", UsageError, "local:tiny"),
        (f"{tmp_path}/none.gguf", UsageError, "none.gguf: No such file"),
        (f"{tmp_path}/page.gguf", UsageError, "not a GGUF"),
        (f"{tmp_path}/cut.gguf", ProviderError, "Could not start .*cut.gguf: .*failed to read"),
    ]:
        with pytest.raises(kind, match=words) as caught:
            serve(name)
        assert "\n" not in str(caught.value)


def test_a_missing_extra_is_named():
    message = output_of("sys.modules['xllamacpp'] = None; print(failure('tiny'))")
    assert message.startswith("UsageError")
    assert "shapecall[local]" in message


THINKER_WITH_TOOLS = """
{%- if tools %}<|im_start|>system
{% for tool in tools %}{{ tool | tojson }}{% endfor %}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or '' }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
<think>
{% if enable_thinking is false %}
</think>

{% endif %}{% endif %}"""


def test_a_file_whose_template_has_tools_and_thinking(tiny, tmp_path):
    path = tmp_path / "a thinker é.gguf"
    tool = [sys.executable, "-m", "gguf.scripts.gguf_new_metadata", weights.locate("tiny"), path]
    subprocess.run([*tool, "--chat-template", THINKER_WITH_TOOLS], check=True, capture_output=True)
    server = serve(str(path))
    assert server.has_tools
    assert context_of(server) == 8192  # No more than the model was trained for.
    messages = [{"role": "user", "content": "Hi"}]
    assert "</think>" in post(server, "/apply-template", {"messages": messages}).json()["prompt"]


class Hub(BaseHTTPRequestHandler):
    """As much of the hub as a download needs. Each file's content is its name."""

    def do_HEAD(self):
        name = self.path.partition("/resolve/")[2].partition("/")[2]
        listing = {"id": "a/b", "siblings": [{"rfilename": file} for file in HUB_FILES]}
        body = (name or json.dumps(listing)).encode()
        self.send_response(200 if "/a/b" in self.path else 403)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", "c" * 40)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *args):
        pass


SHARDS = ["big/m-Q8_0-00001-of-00002.gguf", "big/m-Q8_0-00002-of-00002.gguf"]
HUB_FILES = ["mmproj-F16.gguf", "m-BF16.gguf", "m-UD-Q4_K_M.gguf", "m-Q4_K_M.gguf", *SHARDS]
LOCATE = "from shapecall.transport.local.weights import locate\n"


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": "0",
            "XDG_CACHE_HOME": str(tmp_path),
        }
        server.shutdown()


@linux_only
def test_downloads_one_quantisation_and_then_needs_no_hub(hub, tmp_path):
    program = LOCATE + "print(locate('a/b').read_text(), locate('a/b:q8_0').read_text())"
    assert output_of(program, **hub).split() == ["m-Q4_K_M.gguf", SHARDS[0]]
    assert len(list(tmp_path.rglob("*.gguf"))) == 3
    again = program + "; assert 'huggingface_hub' not in sys.modules"
    assert output_of(again, **hub).split() == ["m-Q4_K_M.gguf", SHARDS[0]]
    new_spelling = LOCATE + "print(locate('a/b:Q4_K_M').read_text())"
    assert output_of(new_spelling, **hub | {"HF_HUB_OFFLINE": "1"}) == "m-Q4_K_M.gguf"


@linux_only
def test_failed_downloads_say_what_to_do(hub):
    refused, unknown = output_of(
        "print(failure('')); print(failure('a/b:F16'))", **hub
    ).splitlines()
    assert refused.startswith("ProviderError: Could not download unsloth/")
    assert "local:tiny" in refused
    assert unknown.startswith("UsageError")
    assert unknown.endswith("BF16, Q4_K_M, Q8_0")


@linux_only
def test_racing_conversions_leave_one_whole_file(tiny, tmp_path):
    from huggingface_hub.constants import HF_HUB_CACHE

    variables = {"XDG_CACHE_HOME": str(tmp_path), "HF_HUB_CACHE": HF_HUB_CACHE}
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(output_of, "print(answers(serve('tiny')))", **variables) for _ in "ab"]
    assert [each.result() for each in runs] == ["True", "True"]
    assert [path.suffix for path in tmp_path.glob("shapecall/*/*")] == [".gguf"]


@linux_only
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 8),
        ({"fs/cgroup/a/b/cpu.max": "max 100000", "fs/cgroup/a/cpu.max": "250000 100000"}, 2),
        ({"fs/cgroup/cpu.max": "50000 100000"}, 1),
        ({"fs/cgroup/cpu/cpu.cfs_quota_us": "300\n", "fs/cgroup/cpu/cpu.cfs_period_us": "100"}, 3),
        ({"fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n", "fs/cgroup/cpu/cpu.cfs_period_us": "100"}, 8),
        ({f"devices/system/cpu/cpu{n}/topology/thread_siblings_list": "0,4" for n in (0, 4)}, 7),
    ],
)
def test_cores_follow_affinity_topology_and_quota(files, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)))
    contents = {f"sys/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": "0::/a/b\n", **contents}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine.cores(tmp_path) == expected


def pattern(text):
    return {"type": "string", "pattern": text}


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "format": "date"},
        {"type": "string", "format": "date-time"},
        {"type": "integer", "exclusiveMinimum": 40, "maximum": 45},
        {"enum": ['a"é\n', {"b": 1}]},
        {"prefixItems": [{"const": 1}, {"type": "boolean"}], "minItems": 2, "maxItems": 2},
        pattern(r"^[A-Z]{2}-\d{3}$"),
        pattern(r"^(?:ab|c\.d)\+[x-z_-]$"),
    ],
)
def test_the_grammar_form_is_enforced(tiny, schema):
    form = form_of(schema, "grammar")
    reply = ask(tiny, "Give 2024-05-06T07:08:09Z as JSON.", response_format=format_of(form))
    value = json.loads(text_of(reply))[form.wrapper]
    assert jsonschema_rs.validator_for(schema, validate_formats=True).is_valid(value)


HUNDRED = {"type": "string", "minLength": 100, "maxLength": 100}
AWKWARD = [
    *map(pattern, ["^.*$", "a+", r"^\w\s$", "^(?!a)b$", "^a|b$", "^(a{90}){90}$", "^[^a]+?$"]),
    *map(pattern, ["^(a*)*$", "^(a?|b)+c$", "^((((a{9}){9}){9}){9}){9}$", "^[a-]{0}$", "^(a|)$"]),
    {"type": "string", "minLength": 3000},
    {"type": "string", "minLength": 5, "maxLength": 2},
    {"type": "integer", "minimum": 5, "maximum": 2},
    {"type": "integer", "exclusiveMinimum": 1, "exclusiveMaximum": 2},
    {"type": "array", "minItems": 5, "maxItems": 2},
    {
        "type": "array",
        "maxItems": 100,
        "items": {"type": "array", "maxItems": 99, "items": HUNDRED},
    },
    {"type": "array", "items": True, "minItems": 5000},
    {"type": "array", "items": False},
    {"type": "object", "properties": {"a": True, "b": False, "next": {"$ref": "#"}}},
    {"type": "object", "patternProperties": {"^a": {"type": "integer"}}},
    {"type": "object", "properties": {"": {"type": "null"}, "é": {}, "root": {}, "a b": {}}},
    {"anyOf": [{"$ref": "#"}, {"type": "null"}]},
    {"$ref": "elsewhere.json"},
    {"enum": []},
    {},
]


@pytest.mark.parametrize("schema", AWKWARD, ids=json.dumps)
def test_no_grammar_form_makes_the_server_fail(tiny, schema):
    options = {"max_tokens": 14, "response_format": format_of(form_of(schema, "grammar"))}
    assert ask(tiny, "Give v as JSON: 12.5", **options)["usage"]["completion_tokens"]


def test_the_server_compiles_every_real_schema(tiny):
    if not (folder := os.environ.get("SHAPECALL_CORPORA")):
        pytest.skip("SHAPECALL_CORPORA is not set")
    with Path(folder, "schemas.jsonl").open(encoding="utf-8") as lines:
        for line in lines:
            form = form_of(json.loads(line)["schema"], "grammar")
            assert ask(tiny, "Hi", max_tokens=1, response_format=format_of(form))["choices"]
