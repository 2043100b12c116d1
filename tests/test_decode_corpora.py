"""The decoder on recorded kinds of reply and on real-world schemas."""

import json
import os
from pathlib import Path

import jsonschema_rs
import pytest

from shapecall import InvalidOutputError, decode


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


@pytest.mark.parametrize(
    "case", rows(Path(__file__).parent / "data/replies.jsonl"), ids=lambda case: case["id"]
)
def test_reply(case):
    if "reject" in case:
        with pytest.raises(InvalidOutputError):
            decode(case["schema"], case["reply"])
    else:
        value = decode(case["schema"], case["reply"])
        assert json.dumps(value, sort_keys=True) == json.dumps(case["value"], sort_keys=True)


@pytest.fixture(scope="module")
def schemas():
    if "SHAPECALL_CORPORA" not in os.environ:
        pytest.skip("SHAPECALL_CORPORA is not set")
    return rows(Path(os.environ["SHAPECALL_CORPORA"]) / "schemas.jsonl")


def test_valid_instances_decode_unchanged(schemas):
    failures = []
    for case in schemas:
        for instance in case["valid"]:
            text = json.dumps(instance)
            for reply in (text, f"Here it is:\n```json\n{text}\n```"):
                try:
                    assert decode(case["schema"], reply) == instance, case["id"]
                except InvalidOutputError as error:
                    fields = case["schema"].get("properties")
                    if not (fields and fields.keys().isdisjoint(instance)):
                        failures.append((case["id"], error.attempts[0].problems))
    assert not failures


def test_no_invalid_value_gets_out(schemas):
    refused = 0
    for case in schemas:
        judge = jsonschema_rs.validator_for(case["schema"], validate_formats=True)
        for instance in case["invalid"]:
            try:
                assert judge.is_valid(decode(case["schema"], json.dumps(instance))), case["id"]
            except InvalidOutputError:
                refused += 1
    assert refused
