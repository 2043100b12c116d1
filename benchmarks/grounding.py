"""Grounded fields beside instructor on real receipts, and the cost of matching.

    SHAPECALL_CORPORA=DIR python benchmarks/grounding.py receipts|labels|scaling

`receipts` needs instructor and the `local` extra. Both sides get the same server, fields,
instruction and number of attempts, and a failed document counts as three misses.
"""

import argparse
import datetime
import json
import os
import random
import re
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from shapecall import InvalidOutputError, Model, ShapecallError, decode, ground_all
from shapecall.transport.local import serve

INSTRUCTION = "Extract the company, the date and the total from this receipt. Dates are day first."


class Receipt(BaseModel):
    company: str = Field(description="The name of the business that issued the receipt")
    date: datetime.date = Field(description="The date of the purchase")
    total: float = Field(description="The total amount paid")


def with_instructor() -> Callable[[str], Receipt | None]:
    import instructor
    import openai
    from instructor.core import InstructorRetryException

    server = serve("tiny")
    client = instructor.from_openai(
        openai.OpenAI(base_url=server.base_url, api_key=server.api_key),
        mode=instructor.Mode.JSON_SCHEMA,
    )

    def extract(text: str) -> Receipt | None:
        messages = [{"role": "system", "content": INSTRUCTION}, {"role": "user", "content": text}]
        try:
            return client.create(
                model="tiny", messages=messages, response_model=Receipt, max_retries=2
            )
        except InstructorRetryException:
            return None

    return extract


def with_shapecall() -> Callable[[str], Receipt | None]:
    model, shape = Model("local:tiny"), ground_all(Receipt)

    def extract(text: str) -> Receipt | None:
        try:
            return model.extract(shape, text, instructions=INSTRUCTION, date_order="DMY")
        except ShapecallError:
            return None

    return extract


def read_receipts() -> list[dict[str, Any]]:
    with Path(os.environ["SHAPECALL_CORPORA"], "receipts.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def answers_of(side: str, receipts: list[dict[str, Any]], folder: Path) -> dict[str, Any]:
    """Each answer is saved as it comes, so a run can be stopped and taken up again."""
    with (folder / f"{side}.jsonl").open("a+", encoding="utf-8") as saved:
        saved.seek(0)
        answers = {answer["id"]: answer for answer in map(json.loads, saved)}
        if todo := [receipt for receipt in receipts if receipt["id"] not in answers]:
            extract = SIDES[side]()
            serve("tiny")
        for receipt in todo:
            start = time.perf_counter()
            value = extract(receipt["text"])
            answer = answers[receipt["id"]] = {
                "id": receipt["id"],
                "value": value and value.model_dump(mode="json"),
                "seconds": time.perf_counter() - start,
            }
            print(json.dumps(answer), file=saved, flush=True)
    return answers


def is_right(value: Any, label: Any) -> bool:
    return str(value).casefold().split() == str(label).casefold().split()


def is_accepted(name: str, value: Any, text: str) -> bool:
    shape = ground_all(Receipt.model_fields[name].annotation)
    try:
        decode(shape, json.dumps(value), source=text, date_order="DMY")
    except InvalidOutputError:
        return False
    return True


def is_written(name: str, value: Any, text: str) -> bool:
    """A plain search that shares no code with the check, and is more lenient than it."""
    squeezed = "".join(text.casefold().split())
    if name == "company":
        return "".join(value.casefold().split()) in squeezed
    if name == "total":
        digits = f"{abs(value):f}".rstrip("0").rstrip(".").lstrip("0")
        return digits in squeezed.replace(",", "") or digits in squeezed.replace(",", ".")
    day = datetime.date.fromisoformat(value)
    d, m, y = f"0?{day.day}", f"(0?{day.month}|{day:%b}[a-z]*)", f"(20)?{day:%y}"
    orders = (r"\W?".join(order) for order in ((d, m, y), (m, d, y), (y, m, d)))
    return bool(re.search("|".join(orders), squeezed, re.IGNORECASE))


def compare(folder: Path) -> None:
    receipts = read_receipts()
    answers = {side: answers_of(side, receipts, folder) for side in SIDES}
    print("| Receipts | Library | Right | Company | Date | Total | Absent | Failed | s each |")
    print("|---|---|---|---|---|---|---|---|---|")
    for half, part in (("tuned on", receipts[::2]), ("held out", receipts[1::2])):
        for side in SIDES:
            tally: Counter[str] = Counter()
            for receipt in part:
                value = answers[side][receipt["id"]]["value"]
                tally["failed"] += value is None
                for name, given in (value or {}).items():
                    tally[name] += is_right(given, receipt["value"][name])
                    tally["absent"] += not is_written(name, given, receipt["text"])
            right = [tally[name] for name in Receipt.model_fields]
            seconds = statistics.mean(answers[side][one["id"]]["seconds"] for one in part)
            cells = [f"{len(part)} {half}", side, f"{sum(right)} of {3 * len(part)}", *right]
            cells += [tally["absent"], tally["failed"], f"{seconds:.1f}"]
            print("|", " | ".join(map(str, cells)), "|")


def labels() -> None:
    verdicts = [
        is_accepted(name, label, receipt["text"])
        for receipt in read_receipts()
        for name, label in receipt["value"].items()
    ]
    print(f"{sum(verdicts)} of {len(verdicts)} labels accepted")


def scaling() -> None:
    """One record for every 300 characters is looked up, so the values grow with the text."""
    shape, rng = ground_all(list[Receipt]), random.Random(0)
    words = [f"{a}{b}n" for a in ("ba", "ko", "mi", "su") for b in ("ra", "te", "lo", "vi")]
    print("| Text | Values | Seconds |\n|---|---|---|")
    for size in (1_000, 250_000, 500_000, 1_000_000, 2_000_000):
        records, lines = [], []
        for _ in range(size // 300):
            day = datetime.date(2000, 1, 1) + datetime.timedelta(rng.randrange(9000))
            name, total = " ".join(rng.choices(words, k=4)), rng.randrange(10**7) / 100
            records.append({"company": name, "date": str(day), "total": total})
            line = (
                f"{name.upper()}, {day:%d/%m/%Y}: {total:,.2f} {' '.join(rng.choices(words, k=50))}"
            )
            lines.append(line[:299])
        reply, text = json.dumps(records), "\n".join(lines)
        start = time.process_time()
        decode(shape, reply, source=text)
        if size > 1_000:  # the first round only warms up
            print(f"| {size / 1e6} MB | {3 * len(records):,} | {time.process_time() - start:.2f} |")


SIDES = {"instructor": with_instructor, "shapecall": with_shapecall}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["receipts", "labels", "scaling"])
    parser.add_argument("--answers", type=Path, help="a folder that keeps answers between runs")
    arguments = parser.parse_args()
    if arguments.part == "receipts":
        with tempfile.TemporaryDirectory() as scratch:
            compare(arguments.answers or Path(scratch))
    else:
        {"labels": labels, "scaling": scaling}[arguments.part]()
