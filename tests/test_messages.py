"""Messages and files that callers make themselves."""

import base64
import io

import pytest

from shapecall import PDF, Image, Message, UsageError

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.mark.parametrize("make", [Message, lambda **fields: Message.from_dict(fields)])
def test_a_system_prompt_is_no_message(make):
    with pytest.raises(UsageError, match="instructions="):
        make(role="system", content="Be brief.")


@pytest.mark.parametrize("content", [None, 3, {"total": 1}, [{"type": "text", "text": "x"}]])
def test_content_that_cannot_be_sent_is_refused(content):
    with pytest.raises(UsageError, match="content"):
        Message("user", content)


@pytest.mark.parametrize("content", [Image(PNG), [Image(PNG)]])
def test_content_is_given_as_an_input_is(content):
    message = Message("user", content)
    assert message == Message("user", (Image(PNG),)) == Message.from_dict(message.to_dict())


@pytest.mark.parametrize("stored", ["hello", {1: 2}, {}])
def test_what_is_no_stored_message_is_refused(stored):
    with pytest.raises(UsageError):
        Message.from_dict(stored)


@pytest.mark.parametrize(
    "origin",
    [
        bytearray(PNG),
        io.BytesIO(PNG).getbuffer(),
        f"data:image/jpeg;base64,{base64.b64encode(PNG).decode()}",
    ],
)
def test_an_image_is_the_same_however_its_bytes_come(origin):
    assert Image(origin) == Image(PNG)


@pytest.mark.parametrize("kind", [Image, PDF])
@pytest.mark.parametrize("origin", [None, 0, io.BytesIO(PNG), "a\0b", "iVBOR" * 999, "data:,x"])
def test_what_is_no_file_is_refused_in_a_line(kind, origin):
    with pytest.raises(UsageError, match=r"^.{10,300}$"):
        kind(origin)
