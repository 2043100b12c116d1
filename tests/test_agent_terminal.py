"""`shapecall agent` on a pseudo-terminal."""

import signal
import threading

import pytest
from agent_support import UNASKED, Project, Terminal, is_running, pid_in, posix_only, until
from fake_server import Say, call, error, sse
from fake_wires import chunk

pytestmark = posix_only


@pytest.fixture
def project(tmp_path, server):
    return Project(tmp_path, server)


def bash(command):
    return call("bash", {"command": command})


def test_a_conversation_with_every_kind_of_approval(project, server):
    (project.folder / "a.py").write_text("x = 1\n")
    edit = call("edit_file", {"path": "a.py", "old_text": "1", "new_text": "2"})
    server.script(edit, bash("touch no"), bash("touch one"), bash("touch two"), "It is **done**.")
    with Terminal(project) as terminal:
        terminal.enter("/help")
        terminal.see("/compact")
        terminal.enter("first\\\rsecond\x1b\rthird")
        for count, answer in enumerate(["y", "no, use make", "a"], 1):
            terminal.see("Allow?", count)
            terminal.child.sendline(answer)
        terminal.see("tokens: 50 in, 25 out")
        assert "It is done." in terminal.text
        assert "\x1b[31m  │ -x = 1" in terminal.raw
        assert "\x1b[32m  │ +x = 2" in terminal.raw
        assert project.results()[1].endswith("declined this call: use make")
        assert "first\\nsecond\\nthird" in project.sent()
        assert sorted(path.name for path in project.folder.glob("[!.]*")) == ["a.py", "one", "two"]

        server.script(bash("touch three"), "Not done.")
        terminal.enter("/new")
        terminal.see("A new conversation")
        terminal.enter("again")
        terminal.see("Allow?", 4)
        terminal.child.sendline("")
        terminal.see("Not done.")
        assert "third" not in project.sent()
        assert not (project.folder / "three").exists()
        assert terminal.leave() == 0


def test_an_approval_shows_all_of_a_command_and_ignores_earlier_typing(project, server):
    release = threading.Event()
    command = "echo \x1b[2K\u202e\u200b[red]" + "x" * 3000 + "END\n" + "\n" * 50 + "touch last"
    server.script(lambda _: release.wait(20) and bash(command), "Declined.")
    with Terminal(project, "task") as terminal:
        until(lambda: server.requests)
        terminal.child.sendline("y")
        release.set()
        terminal.see("Allow?")
        shown = terminal.text.replace("\n", "")
        assert "echo \\x1b[2K\\u202e\\u200b[red]" + "x" * 3000 + "END" in shown
        assert "touch last" in shown
        assert "scroll up" in shown
        terminal.child.sendline("n")
        assert terminal.exit_code() == 0
    assert "declined" in project.results()[0]


def test_ctrl_c_and_errors_end_the_task_and_keep_the_conversation(project, server):
    stalled = sse(chunk(content="Half a **reply**"), threading.Event())
    server.script(stalled, bash("echo $$ > pid; sleep 60"), error(401, "bad key"), "Done.")
    with Terminal(project, *UNASKED) as terminal:
        terminal.enter("the task")
        terminal.see("Half a reply")
        terminal.child.sendintr()
        terminal.see("Interrupted")
        terminal.enter("/continue")
        pid = pid_in(project.folder / "pid")
        terminal.child.sendintr()
        terminal.see("Interrupted", 2)
        assert not is_running(pid)
        terminal.enter("go on")
        terminal.see("bad key")
        assert terminal.leave() == 0
    with Terminal(project, "--continue") as terminal:
        terminal.see("not finished")
        terminal.enter("\x1b[A too")
        terminal.see("Done.")
    assert all(words in project.sent() for words in ("the task", "interrupted", "go on too"))


def test_ctrl_c_and_ctrl_d_at_a_question_run_nothing(project, server):
    server.script(bash("touch a"), bash("touch b"), "See __init__.py\nand __main__.py.")
    with Terminal(project) as terminal:
        terminal.enter("/new the task")
        terminal.see("/new takes nothing")
        terminal.enter("/tmp is full")
        terminal.see("Allow?")
        terminal.child.sendintr()
        terminal.see("\nInterrupted")
        terminal.enter("/continue")
        terminal.see("Allow?", 2)
        terminal.child.sendeof()
        terminal.see("\n    Error: the user declined")
        terminal.see("See __init__.py\nand __main__.py.")
    assert list(project.folder.glob("[ab]")) == []


def test_a_conversation_outlives_its_folder_and_ends_when_told_to(project, server):
    server.script(bash('rm -r "$PWD"'), "Gone.")
    with Terminal(project, "--yes", "--no-sandbox") as terminal:
        terminal.enter("task")
        terminal.see("tokens:")
        terminal.enter("/new")
        terminal.see("A new conversation")
        until(lambda: terminal.read().endswith("\n>"))
        terminal.child.kill(signal.SIGTERM)
        assert terminal.exit_code() == 143
        assert "Traceback" not in terminal.read()


def test_an_answer_given_as_a_call_counts_as_finished(project, server):
    server.always(lambda request: call(request.body["tools"][-1]["function"]["name"], {"n": 1}))
    project.run("--schema", "n int", "--mode", "tool", "task")
    with Terminal(project, "--continue") as terminal:
        assert terminal.leave() == 0
    assert "Resumed" in terminal.text
    assert "not finished" not in terminal.text


def test_streamed_markdown_shows_each_line_once_and_no_control_character(project, server):
    code = "".join(f"row_{number}_ = 1\n\n" for number in range(60))
    prose = "".join(f"Paragraph _{number}_ ends.\n\n" for number in range(60))
    hostile = "List<T> \x1b]0;title\x07 &#x202e; [link](http://127.0.0.1/x)\n\n[1]: /source"
    server.script(Say(f"# Title\n\n```python\n{code}```\n\n{prose}{hostile}"))
    with Terminal(project) as terminal:
        terminal.enter("task")
        terminal.see("tokens:")
    for number in range(60):
        assert terminal.text.count(f"row_{number}_ = 1") == 1
        assert terminal.text.count(f"Paragraph {number} ends.") == 1
    assert "List<T> \\x1b]0;title\\x07 \\u202e link (http://127.0.0.1/x)" in terminal.text
    assert "[1]: /source" in terminal.text
    assert "\x1b]" not in terminal.raw
