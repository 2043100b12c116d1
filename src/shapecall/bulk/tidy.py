"""The text that a model reads.

Tidying removes differences that a reader cannot see but that change a model's answer. It works
line by line, and apart from blank ends it keeps every line.
"""

import unicodedata


def normalize(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\u202f", " ")


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def tidy(original: str) -> str:
    text = tidy_lines(original)
    return text.strip("\n") + "\n" * text.endswith("\n")


def tidy_lines(text: str) -> str:
    return "\n".join([line.rstrip(" ") for line in with_line_feeds(normalize(text)).split("\n")])
