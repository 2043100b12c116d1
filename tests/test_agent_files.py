"""The file tools, called as a user's own agent would call them."""

import os
import re
import stat

import pytest
from agent_support import posix_only
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from shapecall import ToolError
from shapecall.agent import Files

pytestmark = posix_only


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def files(folder):
    return Files(folder)


def test_pages_name_the_next_offset_and_add_up_to_the_file(files, folder):
    lines = [f"line {number} " + "x" * (number % 90) for number in range(5000)]
    (folder / "a").write_text("\n".join(lines))
    read, offset = [], 1
    while offset:
        page = files.read_file("a", offset)
        assert len(page) < 31_000
        read += re.findall(r"(?m)^\d+\t(.*)", page)
        offset = (found := re.search(r"offset=(\d+)", page)) and int(found[1])
    assert read == lines
    assert files.read_file("a", 2, 1) == "2\tline 1 x\n[There is more. Go on with offset=3.]"
    with pytest.raises(ToolError, match="ends at line 5000"):
        files.read_file("a", 5001)


def test_a_huge_line_is_clipped_and_a_huge_file_is_read_but_not_written(files, folder):
    (folder / "a").write_text("x" * 25_000_000 + "\nend\n")
    page = files.read_file("a")
    assert len(page) < 2100
    assert page.endswith("line clipped; use bash to see the rest]\n2\tend")
    with pytest.raises(ToolError, match="larger than 20 MB"):
        files.write_file("a", "")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("encoding", "mark", "word"),
    [
        ("utf-8", "", "“café” 😀"),
        ("utf-8", "\ufeff", "café"),
        ("latin-1", "", "café"),
        ("cp1252", "", "“café” – 5 €"),
        ("utf-16-le", "\ufeff", "café 😀"),
        ("utf-16-be", "\ufeff", "café"),
    ],
)
def test_a_file_is_read_edited_and_rewritten_as_it_was_saved(
    files, folder, encoding, mark, word, ending
):
    def saved(*lines):
        return (mark + ending.join(lines) + ending).encode(encoding)

    (folder / "a").write_bytes(saved(word, "b"))
    assert files.read_file("a") == f"1\t{word}\n2\tb"
    files.edit_file("a", f"{word}\nb", f"b\n{word}")
    assert (folder / "a").read_bytes() == saved("b", word)
    files.write_file("a", f"x\n{word}\ny\n")
    assert (folder / "a").read_bytes() == saved("x", word, "y")


def test_a_rewrite_does_not_garble_an_encoding_that_was_not_recognised(files, folder):
    (folder / "a").write_bytes("# 日本語、です\nx = 1\n".encode("shift-jis"))
    shown = re.sub(r"(?m)^\d+\t", "", files.read_file("a"))
    files.write_file("a", shown.replace("x = 1", "x = 2"))
    assert (folder / "a").read_bytes().decode("shift-jis") == "# 日本語、です\nx = 2"


@pytest.mark.parametrize("data", [b"x" * 2001, "é é".encode() + b"\xff"], ids=["long", "stray"])
def test_what_could_not_be_shown_is_not_overwritten(files, folder, data):
    (folder / "a").write_bytes(data)
    files.read_file("a")
    with pytest.raises(ToolError, match="would be lost"):
        files.write_file("a", "new")
    assert (folder / "a").read_bytes() == data


def test_a_long_line_that_the_model_wrote_may_be_rewritten(files, folder):
    files.write_file("a", "x" * 5000 + "end")
    files.read_file("a")
    files.edit_file("a", "end", "END")
    files.write_file("a", "new")
    assert (folder / "a").read_text() == "new"


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("binary", "binary"),
        ("fifo", "FIFO"),
        (".", "folder"),
        ("missing", "does not exist"),
        ("a\0b", "NUL"),
        ("", "empty"),
        ("loop", "symbolic links"),
        ("x" * 5000, "too long"),
    ],
)
def test_what_is_not_a_text_file_is_refused(files, folder, path, reason):
    (folder / "binary").write_bytes(b"\x7fELF\0\0")
    os.mkfifo(folder / "fifo")
    (folder / "loop").symlink_to("loop")
    for action in (files.read_file, lambda path: files.edit_file(path, "a", "b")):
        with pytest.raises(ToolError, match=reason):
            action(path)


@pytest.mark.parametrize(
    "path", ["../secret", "link", "up/secret", "dangling", "../work2/a", "ABS"]
)
def test_no_path_leads_outside(files, folder, tmp_path, path):
    (tmp_path / "secret").write_text("a")
    (folder / "link").symlink_to("../secret")
    (folder / "up").symlink_to("..")
    (folder / "dangling").symlink_to("../new")
    path = path.replace("ABS", str(tmp_path / "secret"))
    for tool, arguments in zip(files.tools, [(), ("b",), ("a", "b")], strict=True):
        with pytest.raises(ToolError, match="outside the working folder"):
            tool(path, *arguments)
    assert sorted(os.listdir(tmp_path)) == ["secret", "work"]


@pytest.mark.parametrize(
    "path", [".git/config", ".GIT/x", "sub/.git", "a/b/.Git/hooks/x", "link/x", "data/hooks/x"]
)
def test_git_is_not_written(files, folder, path):
    for name in (".git", "data/objects", "data/refs"):
        (folder / name).mkdir(parents=True)
    (folder / "data/HEAD").touch()
    (folder / "link").symlink_to(".git")
    with pytest.raises(ToolError, match=r"part of \.git"):
        files.write_file(path, "x")
    files.write_file(".github/.gitignore", "x")


def test_only_what_was_read_and_has_not_changed_is_overwritten(files, folder):
    path = folder / "a"
    path.write_text("one")
    files.edit_file("a", "one", "two")
    with pytest.raises(ToolError, match="have not read"):
        files.write_file("a", "x")
    files.read_file("a")
    before = path.stat()
    path.write_text("TWO")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    files.edit_file("a", "T", "t")
    with pytest.raises(ToolError, match="changed since"):
        files.write_file("a", "x")
    files.read_file("./a")
    path.touch()
    files.edit_file("a", "t", "T")
    files.write_file("a", "x")
    files.write_file("a", "y")
    assert path.read_text() == "y"


def test_a_write_keeps_mode_and_links_and_none_carries_it_outside(files, folder, tmp_path):
    files.write_file("deep/er/a", "old")
    path = folder / "deep/er/a"
    path.chmod(0o751)
    (folder / "soft").symlink_to("deep/er/a")
    (folder / ".git").mkdir()
    for link in (folder / "hard", folder / ".git/hard", tmp_path / "outside"):
        os.link(path, link)
    with path.open() as reader:
        assert "2 hard link(s)" in files.write_file("soft", "new")
        assert reader.read() == "old"
    assert (folder / "soft").is_symlink()
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o751)
    assert path.samefile(folder / "hard")
    assert (folder / ".git/hard").read_text() == (tmp_path / "outside").read_text() == "old"
    assert os.listdir(path.parent) == ["a"]


def test_a_loop_of_links_hides_no_way_out(files, folder, tmp_path):
    (tmp_path / "private").write_text("mine")
    (folder / ".git/hooks").mkdir(parents=True)
    for name, target in {"loop": "loop", "out": "..", "hooks": ".git/hooks"}.items():
        (folder / name).symlink_to(target)
    (folder / "plain").symlink_to("loop/../out")
    for path in ("loop/../out/new", "loop/../hooks/new", "plain/new"):
        with pytest.raises(ToolError):
            files.write_file(path, "x")
    with pytest.raises(ToolError):
        files.read_file("loop/../out/private")
    assert sorted(os.listdir(tmp_path)) == ["private", "work"]
    assert os.listdir(folder / ".git/hooks") == []


def test_a_file_that_was_read_in_part_is_not_overwritten(files, folder):
    (folder / "a").write_text("x\n" * 5000)
    for offset, unread in ((4001, 1), (1, 2001), (4001, 2001), (2001, 4001), (1, 4001)):
        files.read_file("a", offset)
        with pytest.raises(ToolError, match=rf"not read all.*offset={unread}\."):
            files.write_file("a", "new")
    files.read_file("a", 4001)
    files.read_file("a", 7, 1)
    files.write_file("a", "new")
    assert (folder / "a").read_text() == "new"


def test_a_change_is_made_only_as_approved(folder):
    path = folder / "a"
    path.write_text("one")
    with pytest.raises(ToolError, match="declined this call: not now"):
        Files(folder, approve=lambda change: "not now").write_file("new/b", "x")
    with pytest.raises(ToolError, match="just changed"):
        Files(folder, approve=lambda _: path.write_text("mine") > 0).edit_file("a", "one", "two")
    assert (os.listdir(folder), path.read_text()) == (["a"], "mine")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc"),
        (b"a\nb\r\n", "b", "x\ny", b"a\nx\r\ny\r\n"),
        (b"a\r\nb", "\nb", "", b"a"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\r\nb\nc", "a\nb\nc", "a\nB\nc", b"a\r\nB\nc"),
        (b"\xef\xbb\xbfa", "\ufeffa", "b", b"\xef\xbb\xbfb"),
        (b"\xef\xbb\xbfa", "a", "\ufeffb", b"\xef\xbb\xbfb"),
        (b"caf\xe9 \xfc", "café", "thé", b"th\xe9 \xfc"),
        (b"\xc3\xa9 \xff a", "a", "é", b"\xc3\xa9 \xff \xc3\xa9"),
        (b"a", "a", r"\1 \g<0>", rb"\1 \g<0>"),
    ],
)
def test_edits(files, folder, before, old, new, after):
    (folder / "a").write_bytes(before)
    files.edit_file("a", old, new)
    assert (folder / "a").read_bytes() == after


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("    return total", "x", r"(?s)not found.*\n51\t\treturn total"),
        ("retrun totl", "x", r"51\t\treturn total"),
        ("twice", "x", "lines 52, 54"),
        ("zz", "x", "lines 53, 53"),
        ("", "x", "empty"),
        ("total", "total", "the same"),
        ("total", "€", "cannot be written in latin-1"),
    ],
)
def test_an_edit_that_fails_says_why_and_changes_nothing(files, folder, old, new, reason):
    data = b"caf\xe9\n" * 50 + b"\treturn total\ntwice\nzzz\ntwice\n"
    (folder / "a").write_bytes(data)
    with pytest.raises(ToolError, match=reason):
        files.edit_file("a", old, new)
    assert (folder / "a").read_bytes() == data


_TEXT = st.lists(st.sampled_from(["a", "b", " ", "\t", "é", "\x85", "\f", "\n", "\r\n"])).map(
    "".join
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(_TEXT, _TEXT, _TEXT, _TEXT, st.sampled_from(["utf-8", "utf-8-sig", "latin-1"]))
def test_bytes_outside_the_match_never_change(tmp_path_factory, head, old, tail, new, encoding):
    assume(encoding != "latin-1" or ("é" in head + tail and "\x85" not in old + new))
    old, new = f"<{old}>", f"[{new}]"
    path = tmp_path_factory.getbasetemp() / "edited"
    start, end = head.encode(encoding), tail.encode(encoding.removesuffix("-sig"))
    path.write_bytes((head + old + tail).encode(encoding))
    Files(path.parent).edit_file("edited", old.replace("\r\n", "\n"), new)
    data = path.read_bytes()
    assert data.startswith(start)
    assert data.endswith(end)
    written = data[len(start) : len(data) - len(end)].decode(encoding)
    assert written.replace("\r\n", "\n") == new.replace("\r\n", "\n")
    if endings := set(re.findall("\r?\n", old)):
        assert set(re.findall("\r?\n", written)) <= endings
