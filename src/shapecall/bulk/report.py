"""The file of a review page. It appears whole or not at all, and never in place of an input."""

import os
from collections.abc import Iterable
from pathlib import Path

from shapecall import UsageError
from shapecall.bulk import page
from shapecall.bulk.ledger import Rows
from shapecall.bulk.paths import destination, drafted, refuse_input

_ENDINGS = (".html", ".htm")


class Report:
    def __init__(self, name: str, overwrite: bool, inputs: Iterable[str | int]) -> None:
        if not os.path.realpath(name).lower().endswith(_ENDINGS):
            raise UsageError(f"--report must end in .html, not {name!r}.")
        self.path, self._overwrite = destination(name), overwrite
        refuse_input(self.path, inputs)
        self._check()

    def write(self, rows: Rows, model: str) -> None:
        draft = self.path.with_name(f".{self.path.name}.{os.getpid()}.draft")
        try:
            with drafted(self.path, draft, lambda file: file.writelines(page.parts(rows, model))):
                self._check()  # A file may have been put there during the run.
        except OSError as error:
            raise UsageError(f"Cannot write {self.path}: {error.strerror}.") from None

    def _check(self) -> None:
        if not self._overwrite and os.path.exists(self.path) and not is_report(str(self.path)):
            raise UsageError(
                f"{self.path} is not a Shapecall report."
                " Move it, or give --overwrite to replace it."
            )


def is_report(path: str) -> bool:
    if not (path.lower().endswith(_ENDINGS) and os.path.isfile(path)):
        return False
    try:
        with Path(path).open("rb") as file:
            return file.read(len(page.SIGNATURE)) == page.SIGNATURE.encode()
    except OSError:
        return False
