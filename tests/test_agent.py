"""`shapecall agent` in pipes, against a scripted server and the embedded model."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from agent_support import UNASKED, Project, is_running, needs_sandbox, pid_in, posix_only, until
from fake_server import Say, call, error, sse
from fake_wires import chunk

pytestmark = posix_only

FULL = error(400, "prompt is too long", code="context_length_exceeded")
HOSTILE = "\x1b]0;title\x07 \x9b2J \u202e \r"


@pytest.fixture
def project(tmp_path, server):
    return Project(tmp_path, server)


def bash(command):
    return call("bash", {"command": command})


def test_it_fixes_a_failing_test_on_each_wire(project, server, wire):
    project.wire = wire
    (project.folder / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (project.folder / "check.py").write_text(
        "import calc\nassert calc.add(2, 2) == 4\nprint(6 * 7)"
    )
    check = f"{sys.executable} -B check.py"
    server.script(
        Say("Let me look.", [bash(check), call("read_file", {"path": "calc.py"})]),
        call("edit_file", {"path": "calc.py", "old_text": "a - b", "new_text": "a + b"}),
        bash(check),
        "Fixed.",
    )
    done = project.run(*UNASKED, "fix the test")
    assert done.stdout == "Fixed.\n"
    assert "AssertionError" in project.sent(1)
    assert "42\\n[Exit code 0]" in project.sent()
    for shown in ("Let me look.", check, "+    return a + b", "tokens: 40 in, 20 out"):
        assert shown in done.stderr


def test_a_schema_gives_validated_json(project, server):
    server.script(*[{"count": "many"}] * 2, {"count": 3}, *[{"count": "many"}] * 4)
    assert json.loads(project.run("--schema", "count int", "count").stdout) == {"count": 3}
    assert project.run("--schema", "count int", "count", code=1).stdout == ""


def test_with_no_terminal_commands_and_writes_are_declined(project, server):
    write = call("write_file", {"path": "b", "content": "x"})
    server.script(Say(calls=[bash("touch a"), write]), "I could not.")
    assert "--yes" in project.run("task", input="y\ny\n").stderr
    assert os.listdir(project.folder) == [".git"]
    assert ["declined" in result for result in project.results()] == [True, True]


@needs_sandbox
@pytest.mark.parametrize("confined", [True, False])
def test_yes_confines_commands_unless_told_not_to(project, server, confined):
    server.script(bash("touch ../outside"), "Done.")
    project.run("--yes", *["--no-sandbox"] * (not confined), "task")
    assert (project.folder.parent / "outside").exists() != confined


def test_control_characters_are_escaped(project, server):
    calls = [bash(f"echo '{HOSTILE}\u200b'"), call("read_file", {"path": HOSTILE}), call(HOSTILE)]
    calls.append(call("write_file", {"path": HOSTILE, "content": HOSTILE}))
    server.script(Say(HOSTILE, calls), HOSTILE)
    done = project.run(*UNASKED, "task")
    assert (done.stdout + done.stderr).replace("\n", "").isprintable()
    assert "\\x1b]0;title" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_command_cannot_read_keys_from_the_agents_environment(project, server):
    project.env |= {"SHAPECALL_API_KEY": "hush-one", "GROQ_API_KEY": "hush-two"}
    server.script(bash(r"env; tr '\0' '\n' < /proc/$PPID/environ | grep KEY="), "Done.")
    project.run("--yes", "--no-sandbox", "task")
    assert "GROQ_API_KEY=\n" in project.results()[0]
    assert "hush" not in project.sent() + project.saved()[0].read_text()
    assert server.requests[-1].headers["authorization"] == "Bearer hush-one"


def test_a_key_in_a_file_is_neither_shown_nor_lost(project, server):
    project.env["GROQ_API_KEY"] = key = "hush-0123456789-0123456789"
    (project.folder / ".env").write_text(f"KEY={key}\nDEBUG=0\n")
    calls = [bash("cat .env"), call("read_file", {"path": ".env"})]
    for old in ("missing", "DEBUG=0"):
        calls.append(call("edit_file", {"path": ".env", "old_text": old, "new_text": "DEBUG=1"}))
    calls.append(call("write_file", {"path": ".env", "content": "KEY=[API key hidden]"}))
    server.script(Say(calls=calls), "Done.")
    done = project.run(*UNASKED, "task")
    assert "hush" not in done.stderr + project.sent() + project.saved()[0].read_text()
    assert all("KEY=[API key hidden]" in result for result in project.results()[:3])
    assert (project.folder / ".env").read_text() == f"KEY={key}\nDEBUG=1\n"


def test_a_key_is_hidden_where_output_is_clipped_and_in_instructions(project, server):
    project.env["GROQ_API_KEY"] = key = "gsk_" + "hush" * 12
    (project.folder / "AGENTS.md").write_text(f"Use {key}.")
    (project.folder / "line").write_text("x" * 1950 + key)
    (project.folder / "log").write_text("x" * 14_950 + key + "y" * 9000 + key + "z" * 14_950)
    server.script(Say(calls=[call("read_file", {"path": "line"}), bash("cat log")]), "Done.")
    project.run(*UNASKED, "task")
    assert (project.sent().count("[API key hidden]"), "hush" in project.sent()) == (4, False)


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        ("a\n", "a", ["-a", "+a", "\\ The final newline is removed."]),
        ("a\r\nb\r\n", "a\nc\n", [" a", "-b", "+c"]),
        ("a\r\nb\r\n", "a\r\nb\n", [" a\\r", "-b\\r", "+b"]),
        ("a\nb\n" * 2000, "b\nc\n" * 2000, ["-a", "-b"] * 2000 + ["+b", "+c"] * 2000),
    ],
    ids=["newline", "crlf", "mixed", "long"],
)
def test_a_diff_shows_every_difference(project, server, before, after, shown):
    (project.folder / "f").write_bytes(before.encode())
    reads = [call("read_file", {"path": "f", "offset": line}) for line in (1, 2001)]
    write = call("write_file", {"path": "f", "content": after})
    server.script(Say(calls=[*reads, write]), "Done.")
    assert re.findall(r"  │ (.*)", project.run("task").stderr) == ["@@ line 1 @@", *shown]


def test_a_deleted_folder_is_named_as_the_cause(project, server):
    server.script(bash('rm -r "$PWD"'), bash("true"), "Done.")
    project.run("--yes", "--no-sandbox", "task")
    assert "is gone" in project.results()[1]
    project.folder.mkdir()
    command = ["sh", "-c", 'rmdir "$PWD"; exec "$@"', "sh", *project.command("task")]
    done = subprocess.run(command, cwd=project.folder, env=project.env, capture_output=True)
    assert (done.returncode, b"has been deleted" in done.stderr) == (2, True)


@needs_sandbox
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_the_temporary_folder_goes_when_the_agent_is_told_to_end(project, server, name):
    server.script(bash("echo -n $TMPDIR > place; echo $$ > pid; sleep 60"))
    process = project.start("--yes", "task")
    pid_in(project.folder / "pid")
    process.send_signal(stop := getattr(signal, name))
    assert (process.communicate()[0], process.returncode) == ("", 128 + stop)
    assert not os.path.exists((project.folder / "place").read_text())


def test_agents_files_are_read_from_the_git_root_down(project, server):
    root = project.folder
    project.folder = root / "a/b/c"
    project.folder.mkdir(parents=True)
    (root.parent / "AGENTS.md").write_text("ABOVE")
    (root / "AGENTS.md").write_text("FIRST é", encoding="utf-16")
    (root / "a/AGENTS.md").symlink_to(root.parent / "AGENTS.md")
    (root / "a/b/c/AGENTS.md").write_text("SECOND é", encoding="latin-1")
    server.script("Done.")
    project.run(input="a piped task\n")
    assert project.sent().index("FIRST é") < project.sent().index("SECOND é")
    assert "ABOVE" not in project.sent()
    assert server.bodies[0]["messages"][-1]["content"] == "a piped task"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "No task"),
        ([" "], "empty"),
        (["--continue"], "no conversation to continue"),
        (["--max-turns", "0", "task"], "1 or more"),
        (["--mcp", "missing.json", "task"], "Cannot read missing.json"),
    ],
)
def test_bad_usage(project, arguments, message):
    assert message in project.run(*arguments, code=2).stderr


def test_an_input_left_open_holds_nothing_up(project, server):
    server.always("Done.")
    for arguments in ("task", "--continue"):
        with project.start(arguments, stdin=subprocess.PIPE) as process:
            assert process.wait(20) == 0
    project.run("--continue", input="piped task")
    assert "piped task" in project.sent()


def test_the_turn_limit_names_a_way_to_go_on(project, server):
    server.script(bash("echo 1 >> log"), bash("echo 2 >> log"), "Done.", error(401), "Again.")
    stopped = project.run(*UNASKED, "--max-turns", "2", "first task", code=4)
    assert (stopped.stdout, len(server.requests)) == ("", 2)
    assert "--continue" in stopped.stderr
    assert project.run("--continue").stdout == "Done.\n"
    project.run("--continue", "second task", code=3)
    assert project.run("--continue").stdout == "Again.\n"
    assert project.sent().index("first task") < project.sent().index("second task")
    assert (project.folder / "log").read_text() == "1\n2\n"
    [saved] = project.saved()
    assert (saved.stat().st_mode & 0o777, saved.parent.stat().st_mode & 0o777) == (0o600, 0o700)


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_command_dies_and_is_not_run_again(project, server, stop, code):
    slow = bash("echo 2 >> log; sleep 60 & echo $! > pid; wait")
    server.script(Say(calls=[bash("echo 1 >> log"), slow, bash("echo 3 >> log")]), "Done.")
    process = project.start(*UNASKED, "task")
    pid = pid_in(project.folder / "pid")
    process.send_signal(stop)
    assert (process.communicate()[0], process.returncode) == ("", code)
    until(lambda: not is_running(pid))
    assert project.run(*UNASKED, "--continue").stdout == "Done.\n"
    assert ["interrupted" in result for result in project.results()] == [False, True, True]
    assert (project.folder / "log").read_text() == "1\n2\n"


def test_a_ctrl_c_that_lands_in_a_finalizer_is_not_lost(project, server):
    (project.folder / "shape.py").write_text(
        "class Doomed:\n    def __del__(self):\n        raise KeyboardInterrupt\n"
        "Doomed()\nAnswer = int\n"
    )
    server.always(sse(threading.Event()))
    process = project.start("--schema", "shape.py:Answer", "task")
    assert "Interrupted" in process.communicate(timeout=20)[1]


def test_a_conversation_cut_at_any_byte_resumes(project, server, monkeypatch):
    from shapecall import Model
    from shapecall.agent import Agent, Conversation

    server.script(Say(calls=[bash("true"), bash("true")]), "Done.")
    project.run(*UNASKED, "task")
    [saved] = project.saved()
    whole = saved.read_bytes()
    for name in ("HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, project.env[name])
    server.always("Resumed.")
    ends = [at for at, byte in enumerate(whole) if byte == ord("\n")]
    for cut in {*ends, *(end + 1 for end in ends), *range(ends[0], len(whole), 23)}:
        saved.write_bytes(whole[:cut])
        for _ in range(2):
            with Conversation(project.folder, resume=True) as conversation:
                model = Model("openai-chat:test", base_url=server.url)
                *_, result = Agent(model, conversation, tools=[]).stream()
                assert conversation.messages() == result.messages
            assert len(project.results()) == sum(len(m.calls) for m in result.messages)
        assert saved.read_bytes().startswith(whole[:cut])


def test_odd_text_survives_being_saved(project, server):
    odd = call("bash", r'{"command": "echo \ud83d \u2028"}')
    server.script(odd, "a\u2028b", "Done.")
    project.run(*UNASKED, os.fsdecode(b"caf\xe9"))
    assert project.run("--continue", "more").stdout == "Done.\n"


def test_a_newer_format_is_refused(project, server):
    server.script("Done.")
    project.run("task")
    project.saved()[0].write_text('{"version": 2}\n')
    assert "upgrade" in project.run("--continue", code=2).stderr
    project.saved()[0].write_text('{"version": 1, "kind": "task", "message": {"role": "x"}}\n')
    assert ".jsonl is damaged" in project.run("--continue", code=2).stderr


def test_two_agents_never_share_a_conversation(project, server):
    release = threading.Event()
    server.script(sse(release, chunk("stop", content="One."), "[DONE]"), "Two.", "Three.")
    first = project.start("first task")
    until(lambda: server.requests)
    assert "in use" in project.run("--continue", code=2).stderr
    assert project.run("second task").stdout == "Two.\n"
    release.set()
    assert first.communicate()[0] == "One.\n"
    project.run("--continue", "more")
    assert "first task" in project.sent()
    assert "second task" not in project.sent()


def test_a_full_context_goes_on_from_a_summary(project, server, wire):
    project.wire = wire
    task = "Fix  it,\n\texactly: é"
    server.script(
        bash("echo OLD"), FULL, "SUMMARY 1", bash("true"), FULL, "SUMMARY 2", "Done.", "Yes."
    )
    assert project.run(*UNASKED, task).stdout == "Done.\n"
    assert "OLD" in project.sent(2)
    project.run("--continue", "more")
    for index, summary in ((3, "SUMMARY 1"), (6, "SUMMARY 2"), (7, "SUMMARY 2")):
        assert project.sent(index).count(json.dumps(task, ensure_ascii=False)[1:-1]) == 1
        assert summary in project.sent(index)
        assert "OLD" not in project.sent(index)


@pytest.mark.parametrize(
    "summary",
    ["Short.", "wordy " * 3000, Say("Cut", stop="truncated"), FULL],
    ids=["short", "long", "cut", "never"],
)
def test_it_goes_on_when_the_summary_or_its_request_is_too_long(project, server, summary):
    turns = iter([Say(calls=[bash("seq 9999") for _ in range(9)]), "Done."])

    def small_model(request):
        if len(json.dumps(request.body)) > 8000:
            return FULL
        return next(turns) if "tools" in request.body else summary

    server.always(small_model)
    assert project.run(*UNASKED, "the task").stdout == "Done.\n"
    assert "the task" in project.sent()


def test_what_can_never_fit_is_an_error_and_does_not_block_the_next_task(project, server):
    server.always(lambda request: FULL if len(json.dumps(request.body)) > 8000 else "Fine.")
    project.run("long " * 2000, code=3)
    assert len(server.requests) == 1
    assert project.run("--continue", "short").stdout == "Fine.\n"
    server.always(FULL)
    project.run("--continue", "again", code=3)
    server.always("Roomy.")
    project.run("--continue")
    assert all(words in project.sent() for words in ("short", "Fine.", "again"))


def test_a_reply_that_runs_into_the_end_of_the_context_is_summarized_too(project, server):
    server.script(bash("true"), sse(chunk("model_length", content="Cut")), "SUMMARY", "Done.")
    assert project.run(*UNASKED, "task").stdout == "Done.\n"
    server.script(Say("Cut", stop="truncated"))
    assert project.run("--continue", "more", code=1).stdout == ""


@pytest.mark.parametrize("name", ["openai-chat", "openai-responses"])
def test_an_ordinary_cut_with_little_room_left_is_summarized_once(project, server, name):
    project.wire = name
    cut = Say("Cut", [bash("touch never")], "truncated", (4000, 96))
    server.script(bash("seq 999"), cut, Say("The", stop="truncated"), "SUMMARY", "Done.")
    done = project.run(*UNASKED, "first task")
    assert (done.stdout, "4,040 in, 116 out" in done.stderr) == ("Done.\n", True)
    assert "SUMMARY" in project.sent()
    server.script(cut, "SUMMARY", cut)
    project.run(*UNASKED, "--continue", "second task", code=1)
    assert "first task" in project.sent()
    server.script(cut)
    project.run(*UNASKED, "--continue", "--max-tokens", "96", "third task", code=1)
    assert len(server.requests) == 9
    assert not (project.folder / "never").exists()


def test_corrections_are_saved_but_are_not_the_users_words(project, server):
    server.script("", "", "", FULL, "", "SUMMARY", "Done.")
    project.run("the task", code=1)
    assert project.run("--continue").stdout == "Done.\n"
    assert "not valid" in project.sent(3)
    assert project.sent(4).count("user: ") == project.sent().count("<task>") == 1


def test_help_is_in_the_docs_and_a_piped_run_loads_no_terminal_library(project, server):
    project.env["COLUMNS"] = "80"
    manual = (Path(__file__).parent.parent / "docs/agent.md").read_text()
    own_options = project.run("--help").stdout.split("model options:")[0].split("\noptions:")[1]
    assert [name for name in re.findall(r"--[\w-]+", own_options) if name not in manual] == []
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    server.script("Done.")
    loaded = {line.rpartition("|")[2].strip() for line in project.run("task").stderr.splitlines()}
    assert "shapecall.agent" in loaded
    assert not loaded & {"rich", "prompt_toolkit", "mcp"}


def test_the_embedded_model_gets_through_a_turn(project):
    pytest.importorskip("xllamacpp")
    command = [sys.executable, "-m", "shapecall", "agent", "-m", "local:tiny", "Say hello."]
    env = {**os.environ, "XDG_STATE_HOME": project.env["XDG_STATE_HOME"]}
    done = subprocess.run(
        [*command, "--max-turns", "1"],
        cwd=project.folder,
        env=env,
        input="",
        capture_output=True,
        text=True,
    )
    # It may answer or call a tool; either is a whole turn.
    assert done.returncode in (0, 4), done.stderr
    assert done.stdout.strip() or "● " in done.stderr
