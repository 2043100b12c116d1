"""Messy replies recovered without a second call, and wrong values returned, beside the peers.

uv run --with-requirements benchmarks/requirements.txt benchmarks/decoding.py

Every contender's value is then validated against the schema, as a careful user would do.
"""

import json
import os
from collections import Counter
from itertools import count
from pathlib import Path
from types import ModuleType

import json_repair
import jsonschema_rs
from instructor.utils import extract_json_from_codeblock

import shapecall

CASES = Path(__file__).parent.parent / "tests" / "data" / "replies.jsonl"
BAML_SCALARS = {"string": "string", "integer": "int", "number": "float", "boolean": "bool"}


def baml_type(schema, root, classes, names):
    def inner(part):
        return baml_type(part, root, classes, names)

    if "$ref" in schema:
        return inner(root["$defs"][schema["$ref"].rpartition("/")[2]])
    if "enum" in schema:
        return f"({' | '.join(map(json.dumps, schema['enum']))})"
    if "anyOf" in schema:
        return f"({' | '.join(map(inner, schema['anyOf']))})"
    if schema["type"] == "array":
        return f"{inner(schema['items'])}[]"
    if schema["type"] != "object":
        return BAML_SCALARS.get(schema["type"], "null")
    name = f"Shape{next(names)}"
    fields = "".join(
        f"  {key} {inner(part)}{'?' * (key not in schema['required'])}\n"
        for key, part in schema["properties"].items()
    )
    classes.append(f"class {name} {{\n{fields}}}\n")
    return name


def baml(schema, reply):
    os.environ["BAML_LOG"] = "off"
    from baml_py import BamlRuntime

    classes = []
    output = baml_type(schema, schema, classes, count())
    source = f"""{"".join(classes)}
client<llm> Unused {{\n  provider openai-generic\n  options {{
    base_url "http://127.0.0.1:1"\n    model "none"\n  }}\n}}
function Read() -> {output} {{\n  client Unused\n  prompt #"none"#\n}}"""
    runtime = BamlRuntime.from_files(".", {"shapes.baml": source}, {})
    types = ModuleType("types")  # with no generated classes in it, values come as plain dicts
    context = runtime.create_context_manager()
    value = runtime.parse_llm_response(
        "Read", reply, types, types, types, False, context, None, None, {}
    )
    if isinstance(value, dict):  # BAML gives null for an optional field that is absent
        return {k: v for k, v in value.items() if v is not None or k in schema["required"]}
    return value


CONTENDERS = {
    "Shapecall": shapecall.decode,
    "BAML": baml,
    "json_repair": lambda schema, reply: json_repair.loads(reply),
    "json_repair, given the schema": lambda schema, reply: json_repair.loads(reply, schema=schema),
    "instructor's extractor": lambda _, reply: json.loads(extract_json_from_codeblock(reply)),
    "json.loads": lambda _, reply: json.loads(reply),
}


def verdict(read, case):
    try:
        value = read(case["schema"], case["reply"])
        jsonschema_rs.validate(case["schema"], value, validate_formats=True)
    except Exception:
        return "refused"
    return "right" if "value" in case and value == case["value"] else "wrong"


def main():
    cases = [json.loads(line) for line in CASES.read_text(encoding="utf-8").split("\n") if line]
    recoverable = sum("value" in case for case in cases)
    print(f"| | Recovered, of {recoverable} | Wrong values, in {len(cases)} |\n|---|---|---|")
    for name, read in CONTENDERS.items():
        verdicts = Counter(verdict(read, case) for case in cases)
        assert verdicts["right"], f"{name} is not set up rightly"
        print(f"| {name} | {verdicts['right']} | {verdicts['wrong']} |")


if __name__ == "__main__":
    main()
