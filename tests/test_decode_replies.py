"""Finding and reading the answer. Each case runs on a type and on its JSON Schema."""

from typing import Literal, NotRequired

import pytest
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from shapecall import InvalidOutputError, decode


class Stock(TypedDict):
    item: str
    count: int


class Garment(TypedDict, total=False):
    colour: str
    size: int


class Note(TypedDict):
    title: str
    description: NotRequired[str]


class Tree(TypedDict):
    name: str
    children: list["Tree"]


class Notice(TypedDict):
    message: str


class Ticket(TypedDict):
    level: Literal["low", "high", "none"] | None
    name: NotRequired[str]


class Contact(TypedDict, total=False):
    name: str
    age: int


Level = Literal["low", "on_hold", "high"]
A, B = '{"item": "nut", "count": 2}', '{"item": "nut", "count": 3}'
NUT, MORE = {"item": "nut", "count": 2}, {"item": "nut", "count": 3}
LEAF = '{"name": "b", "children": []}'


def fenced(text, language="json"):
    return f"```{language}\n{text}\n```"


def either_spec(test):
    specs = [lambda shape: shape, lambda shape: TypeAdapter(shape).json_schema()]
    return pytest.mark.parametrize("spec", specs, ids=["type", "schema"])(test)


ONE_NUT = [
    *(f"<{t}>Maybe {B}</{t}>\n{A}" for t in ("thinking", "THINK", "reasoning", "seed:think")),
    *(f"<{t}>{B[:-4]}</{t}>{A}" for t in ("thought", "scratchpad", "analysis", "reflection")),
    f"[THINK]{B}[/THINK]{A}",
    f"◁think▷{B}◁/think▷{A}",
    f"<|begin_of_thought|>{B}<|end_of_thought|><|begin_of_solution|>{A}<|end_of_solution|>",
    f"<|START_THINKING|>{B}<|END_THINKING|><|START_RESPONSE|>{A}<|END_RESPONSE|>",
    f"<|channel>thought\n{B}<channel|>{A}",
    f"<|channel|>final <|constrain|>json<|message|>{A}<|return|>",
    f"```thinking\n{B}\n```\n{A}",
    f"<think>a</think><think>{B}</think>{A}",
    f"<think><reflection>x</reflection>{B}</think>{A}",
    f"<think>I can't be sure. For example {B}</think>\n{A}",
    f"<think></think>{A}",
    f'It starts {{"item": "nu, hmm\n</think>\n{A}',
    f"It is {B[:-1]} or so.</think>{A}",
    f"{A}\n<reasoning>The label says two.</reasoning>",
    f"{A}<|im_end|>",
    f"{A}</s>",
    f"{A};",
    f"{A}.",
    f"`{A}`",
    '{"item": """nut""", "count": 2}',
    "{'item': '''nut''', 'count': 2}",
    r'{\n\t"item": "nut",\n\t"count": 2\n}',
    f"**{A}**",
    f"'{A}'",
    f'"{A}"',
    f"json\n{A}",
    f"~~~json\n{A}\n~~~",
    f"````json\n{A}\n````",
    f"const stock = {A};",
    f"Answer: {A}",
    f"record_stock({A})",
    f"<function=record>{A}</function>",
    f'[TOOL_CALLS][{{"name": "record", "arguments": {A}}}]',
    f'{{"name": "record", "parameters": {A}}}',
    f'{{"type": "function", "function": {{"name": "record", "arguments": {A}}}}}',
    f'{{"type": "tool_use", "id": "t1", "name": "record", "input": {A}}}',
    '{"name": "record", "arguments": "{\\"item\\": \\"nut\\", \\"count\\": 2}"}',
    fenced('"{\\"item\\": \\"nut\\", \\"count\\": 2}"'),
    '<think>x</think>"{\\"item\\": \\"nut\\", \\"count\\": 2}"',
    f'{{"response": {{"data": {A}}}}}',
    f'{{"item": {A}}}',
    f'{{"stock_details": {A}}}',
    f'{{"status": "ok", "data": {A}}}',
    f'{{"results": [{A}]}}',
    f"Sorry about that. Here is the corrected JSON:\n{fenced(A)}",
    f"Here it is in the requested format:\n{fenced(A)}\nLet me know if that is wrong!",
    f"{fenced(A)}\nI couldn't read the brand, so I left it out.",
    f"{fenced(A)}\n\nNotes:\n- [x] counted\n- [ ] weighed\nSee [1], [2].",
    f"Based on the example you gave, here is the result:\n{fenced(A)}",
    f"From https://example.com/stock I got:\n{fenced(A)}",
    f"The count lies in [0, 10). {A}",
    f"The label has a stray {{ on it. Answer: {A}",
    f"Shelves [1-3] hold these: {A}",
    f"Set {{a, b}} and ${{HOME}} aside, {A}",
    f'Using {{"item": <name>, "count": <n>}}:\n{A}',
    f'The layout is {{"item": "...", "count": ...}}, so: {A}',
    f'You asked for {{"item": string, "count": number}}.\n{fenced(A)}',
    f"Input:\n{fenced('{rows: 4}')}\nOutput:\n{fenced(A)}",
    fenced('row = {"item": name, "count": len(rows)}', "python") + f"\n{fenced(A)}",
    fenced('{"type": "object", "properties": {"item": {"type": "string"}}}') + f"\n{fenced(A)}",
    f'{A}\n{{"count": "2", "item": "nut"}}',
    f'{A}\n{{"result": {A}}}',
    f"{A}]",
    f"It looks like there are two: {A}",
    f"I filled in the template, leaving out extras such as units:\n{fenced(A)}",
    f"{fenced(A)}\nSorry for the earlier mix-up.",
    f'{A}\n\nThis object has:\n- "item": the name\n- "count": how many',
    f"1. Count them.\n2. Report:\n   ```json\n   {A}\n   ```\n3. Done.",
    f"Voilà le résultat : {A} Bonne journée !",
    f"{A} // two on the shelf",
    f"> {A}",
    f"{A}, as you asked.",
    f"```json{A}```",
    f"Schema: {{item: str, count: int}}\nAnswer: {A}",
    f"// stock\n{A}",
    f"\u200b{A}",
    '{"Item": "nut", "COUNT": 2}',
    '{"item": "nut" "count": 2}',
    '{"item": "nut", "count": +2}',
    '{"item": "nut", "count": 2e0}',
    '{"item": "nut", "count": " 2 "}',
    '{"item": "nut", "count": "2.0"}',
    '{"item": "nut", "count": 2, "count": 2}',
    '{"item": "nut", "count": 2 // counted by other means\n}',
    '{"item": "nut", "count": 2 #counted twice\n}',
    '{"item": "nut",, "count": 2}',
    "{‘item’: ‘nut’, ‘count’: 2}",
    "{„item“: „nut“, „count“: 2}",
    '{"item"："nut"，"count"：2}',
    '{\\"item\\": \\"nut\\", \\"count\\": 2}',
    "{item: 'n\\x75t', count: 2,}",
    '{item = "nut", count = 2}',
    fenced("{'item' => 'nut', 'count' => 2}", "ruby"),
    f"Expected output:\n{fenced(A)}\nThe count should be checked weekly.",
    f"{A}\n* 2 were counted",
]

NO_STOCK = [
    f"{A}\nCorrection:\n{B[:-1]}",
    f"{A}\n{B[:8]}",
    f"{A}\n{{",
    f'{A}\n{{"',
    f"{A}\n{{ite",
    f"{A},",
    f"{fenced(A)}\nFixed:\n```json\n",
    f"{fenced(A)}\nThe final version is:",
    f"{A}\nWait, there are three.",
    f"{A}\nThat's wrong, I miscounted.",
    f"{A}\n<think>Or is it",
    f"{A}\n<think>No.</think>\n{B}",
    f'{A}\n{{"item": "nut", "count": "three"}}',
    f'{{"item": "nut"}}\n{A}',
    f'{A}\n{{"item": "nut", "count": 1 + 2}}',
    f'{A}\n{{"count": 3}}',
    f'{A}\n{{"error": "unreadable"}}',
    f'{A}\n{{"a": {B}, "b": 1}}',
    f"{fenced(A)}\n{fenced(B, 'python')}",
    f"{fenced(A)}\nOr maybe {B}.",
    f"{fenced(A)}\n{fenced('stock = ' + B, 'javascript')}",
    f"An answer would look like {A}, but I cannot see the shelf.",
    f"For example:\n{fenced(A)}\nPlease send the photo.",
    f"I can't count these. The format is:\n{fenced(A)}",
    f"I'm unable to help. If I could, I'd say\n{A}",
    f"{A} is just an example.",
    *(f"{label}\n{A}" for label in ("Incorrect:", "**Input:**", "Previous answer:", "<input>")),
    f"Here is a mock response:\n{fenced(A)}",
    f"{A}\nEdit: there are three.",
    f"{A}\n(The count should be 3.)",
    f"{fenced(A)}\nNo text was given, so these are placeholder values.",
    '{item == "nut", count == 2}',
    f"{A}\nNo, it is three.",
    f"I can't help with that.\n{A}",
    f"Send me something like this:\n{fenced(A)}",
    f"It is not {A}.",
    f"Do not use {A}",
    f"<example>{A}</example>",
    f'{{"error": {A}}}',
    f'{{"example": {A}}}',
    f'{{"invalidInput": {A}}}',
    f'{{"status": "error", "data": {A}}}',
    f'{{"success": false, "result": {A}}}',
    f'{{"error": "no such bin", "closest": {A}}}',
    f'{{"before": {A}, "after": {B}}}',
    f'{{"result": {A}',
    f'{{"result": {A}, "other": oops}}',
    f'{{"first": oops, "second": {A}}}',
    f"{{1: {A}, 2: ",
    *(f"{{{key}: {A}{end}" for key in ("u'first'", "<key>", "the first one") for end in ("}", "")),
    f"{{\n  r'ids': [1],\n  r'first': {A}\n}}",
    f"[<first>: {A}]",
    f"[{A}, {B}]",
    f"[{A}, ...]",
    f"[{A},",
    f"[{A}",
    f"[first, {A}]",
    f"[first, {A}",
    f'"stock": {A}, "more": 1}}',
    f'{A}, "count": 3}}',
    f'{A} "count": 3}}',
    f"{A}, count: 3}}",
    f"<think>{A}</think>",
    f"{A}</think>",
    f"<thinking>{A}",
    f"<|channel|>analysis<|message|>{A}<|end|>",
    f'{{"note": "send </think> {A[:-1]}',
    f'{{"note": "a\n{A}',
    f'{{"note": "}} {A} ',
    '{"item": "nut", "count": 2, "c\\u006funt": 3}',
    '{"item": "nut", "count": 1, "count": true}',
    '{"item": "nut", "count": 2, "x": {"a": 1, "a": 2}}',
    *(
        f'{{"item": "nut", "count": {count}}}'
        for count in (
            *(
                "1 000",
                "1_000",
                "1,000",
                "012",
                "0x10",
                "2-3",
                "1/2",
                "~2",
                "2kg",
                "2%",
                "$2",
                "2e",
            ),
            *("1e999", "-Infinity", "nan", "undefined", "(2)", "12 // 4\n", "2\n+ 3", "", "1.2.3"),
            *('"1.000"', '"1,000"', '"two"', '"2 pcs"', '""', '"1_0"', '"true"', "[2]", "٢"),
            *("2.0000000000000000001", "1e-999", "9" * 5000, "2 /* cut", "2, ...", "2, …"),
            *("2, // ...\n", "2, /* other fields */"),
        )
    ),
    '{"item": "nut, "count": 2}',
    '{"item": "nut" + "s", "count": 2}',
    '{"item": "nut" "s", "count": 2}',
    '{"item": "a "b", "c" d", "count": 2}',
    '{"item": nut, "count": 2}',
    '{"item": "\\ud83c", "count": 2}',
    '{"item": "\ud83c", "count": 2}',
    '{"item": "caf\\u00e", "count": 2}',
    '{"item": "a\\_b", "count": 2}',
    '{"item": "\\frac{1}{2} \\cdot x", "count": 2}',
    '{"item": "nut", "count": 2]',
    "null",
]

RECOVERED = [
    *((Stock, reply, NUT) for reply in ONE_NUT),
    (Notice, '{"message": "He said "hi", then left"}', {"message": 'He said "hi", then left'}),
    (Notice, '{"message": "He said "hi""}', {"message": 'He said "hi"'}),
    (Notice, '{"message": "<a href="x">y</a>"}', {"message": '<a href="x">y</a>'}),
    (Notice, '{"message": "Set "a" or "b"."}', {"message": 'Set "a" or "b".'}),
    (Notice, '{"message": "Type "-v" first"}', {"message": 'Type "-v" first'}),
    (Notice, "{'message': 'It's late'}", {"message": "It's late"}),
    (Notice, "{“message”: “a “b” c”}", {"message": "a “b” c"}),
    (Notice, '{"message": "C:\\users\\Ann"}', {"message": "C:\\users\\Ann"}),
    (Notice, 'So: {"message": "I cannot <think> {x"}', {"message": "I cannot <think> {x"}),
    (Notice, fenced('{"message": "a\n```\nb"}'), {"message": "a\n```\nb"}),
    (Garment, '{"result": {"size": 4}}', {"size": 4}),
    (Garment, '{"properties": {"size": 4}}', {"size": 4}),
    (Garment, '[{"size": 4}]', {"size": 4}),
    (Garment, '{"colour": null, "size": 4}', {"size": 4}),
    (Garment, '{"colour": null}', {}),
    (Garment, 'Not {} but: {"size": 4}', {"size": 4}),
    (Note, '{"title": "Note", "type": "object", "properties": {"title": "Hi"}}', {"title": "Hi"}),
    (Notice, r'{"message": "\\frac{1}{2} in C:\\temp"}', {"message": r"\frac{1}{2} in C:\temp"}),
    (Notice, r'{"message": "\text{\n\ftimes"}', {"message": "\text{\n\ftimes"}),
    (Notice, '{"message": 2024-01-02}', {"message": "2024-01-02"}),
    (Ticket, '{"level": High, "name": "a"}', {"level": "high", "name": "a"}),
    (Ticket, "{level: None}", {"level": None}),
    (list[Ticket], "[{level: low}]", [{"level": "low"}]),
    (list[Stock], f"{A},\n{B}", [NUT, MORE]),
    (list[Stock], fenced(f"{A}\n{B}", "jsonl"), [NUT, MORE]),
    (list[Stock], f"[{A} {B}]", [NUT, MORE]),
    (list[Stock], f"As in [1], these: [{A}]", [NUT]),
    (list[Stock], f'{{"stock": [{A}]}}', [NUT]),
    (list[Stock], "Nothing is in stock: []", []),
    (list[int], f"From [1] and [2]:\n{fenced('[4, 5]')}", [4, 5]),
    (list[int], "[4, 5]\n\nSource: [1]", [4, 5]),
    (list[int], "With rows[0] the result is [4, 5].", [4, 5]),
    (list[int], "Answer: [7]", [7]),
    (list[int], '["4", 5.0]', [4, 5]),
    (list[int], "[4\n5]", [4, 5]),
    (list[str], "The tags [1] are ['a', 'b'].", ["a", "b"]),
    (list[list[int]], "[(1, 2), (3, 4)]", [[1, 2], [3, 4]]),
    (dict[str, int], "Counts: {a: 1}", {"a": 1}),
    (int, "<think>16?</think>\n17", 17),
    (int, "<answer>17</answer>", 17),
    (int, f"The count:\n{fenced('17')}", 17),
    (int, '"17"', 17),
    (int, "**17**", 17),
    (int, '{"value": 17}', 17),
    (int, fenced('{"answer": 17}'), 17),
    (bool, "True", True),
    (bool, "```true```", True),
    (str, fenced('"a [1] b"'), "a [1] b"),
    (int | None, "None", None),
    (Level, "high", "high"),
    (Level, "High.", "high"),
    (Level, fenced("high", ""), "high"),
    (Level, '"On hold"', "on_hold"),
    (Level, "'LOW'", "low"),
    (Level, '{"level": "low"}', "low"),
]

REFUSED = [
    *((Stock, reply) for reply in NO_STOCK),
    (Notice, '{"error": {"message": "rate limited"}}'),
    (Notice, 'Error: {"message": "rate limited"}'),
    (Notice, 'Fill in {"message": "<your text>"} yourself.'),
    (Notice, '{"message": "close it with "} and go on"}'),
    (Note, '{"title": "f({"a"}) and g()", "description": "x"}'),
    (Note, '{"title": "a "}, b", "description": "x"}'),
    (list[str], '["row[0"] is first", "b"]'),
    *((Notice, f'{{"message": "{text}"}}') for text in (r"\frac{1}{2}", r"2 \times 3", r"C:\temp")),
    (Notice, r"So: {'message': '\\\beta'}"),
    (Ticket, "{level: none}"),
    (Ticket, "{level: low, name: high}"),
    (Ticket, "{level: low or high}"),
    (Contact, '{"name": "save_contact", "arguments": {"name": "Al", "age": 3}}'),
    (Contact, '{"name": "save_contact", "arguments": "{\\"age\\": 3}"}'),
    (Contact, '{"name": "Al", "parameters": {"age": 3}}'),
    (dict[str, int], r"The sum \sum_{i=1} is small."),
    (list[Stock], f"{fenced(f'[{A}]')}\n... (47 more)"),
    (list[Stock], f"[{A}]\nThe remaining rows are omitted."),
    (list[int], "Answer: [0] * 5"),
    (list[str], '["a", "b"] etc.'),
    (Garment, "{}"),
    (Garment, fenced("{}")),
    (Garment, '{"result": {}}'),
    (Garment, '{"result": {"message": "none"}}'),
    (Garment, '{"error": {"size": 4}}'),
    (Garment, '{"result": {"size": "large"}}'),
    (Garment, '{"colour": "red"}\n{"size": 4}'),
    (Garment, '{"colour": "red"}, "size": 4'),
    (Garment, '{"colour": "red"}, ...'),
    (list[Garment], '[{"message": "none"}]'),
    (Note, '{"title": "Note", "type": "object", "properties": {"title": {"type": "string"}}}'),
    (Tree, f'{{"name": "a", "children": [{LEAF}, {{"na'),
    (Tree, f'{{"children": [{LEAF}]}}'),
    (Tree, f'{{"name": 1 + 1, "children": [{LEAF}]}}'),
    (Tree, f'"name": "a", "children": [{LEAF}]}}'),
    (Tree, f"name: a\nchildren: [{LEAF}]"),
    (list[Stock], f"{A}\n{B}\n{A[:-2]}"),
    (list[Stock], f"{A}\n{B}\n..."),
    (list[Stock], f"{A},\n{B},"),
    (list[Stock], f"{A},\n{B}]"),
    (list[Stock], f"{A}\nor\n{B}"),
    (list[Stock], f'{A}\n{B}\n{{"item": "x"}}'),
    (list[Stock], f"[{A}]\n{B}"),
    (list[Stock], f"[{A}], {B}]"),
    (list[Stock], f"[{A}]\n[{B}]"),
    (list[Stock], f"[{A}\n// 12 more\n]"),
    (list[Stock], f'{{"items": [{A}], "next_page": 2}}'),
    (list[Stock], '{"errors": []}'),
    (list[Stock], "I cannot tell, so [] would be a guess."),
    (list[Tree], LEAF),
    (list[int], "The paper [1] does not say."),
    (list[int], "See [1, 2] for details."),
    (list[int], "[1] Smith, 2020"),
    (list[int], "I do not know.\nSources: [1]"),
    (list[int], "It is [1, 2] or [3]."),
    (list[int], "[1, 2]\nor maybe [1, 3]"),
    (list[int], "[1, 2]\nPerhaps [1, 3] fits better."),
    (list[int], "[1, 2], 3]"),
    (list[int], "[1 2]"),
    (list[int], "[1,,2]"),
    (list[int], "[1, true]"),
    (list[int], "[[1, 2], [3"),
    (list[int], '{"a": [1], "b": [2]}'),
    (list[str], '["a" "b"]'),
    (list[str], '["a, "b", "c"]'),
    (list[str], "[\n#fff,\n#000\n]"),
    (list[str], '["a"]\n["a", "b'),
    (list[str], '["a"]\n[a, b]'),
    (int, "17 or 18"),
    (int, "Between 3 and 5"),
    (int, "1,234"),
    (int, "true"),
    (int, "<think>17</think>"),
    (int, "<think>17"),
    (int, "17</think>"),
    (Garment, '"{}"'),
    (Note, '"{\\"title\\": \\"N\\", \\"properties\\": {\\"title\\": {}}}"'),
    (int, "<error>404</error>"),
    (int, "```\n17"),
    (int, '{"code": 404}'),
    (int, f"{fenced('17')}\n{fenced('18')}"),
    (int, f"For example:\n{fenced('17')}"),
    (float, "NaN"),
    (bool, "1"),
    (bool, '{"success": false}'),
    (str, "I cannot help with that."),
    (str, '{"error": "no"}'),
    (str, '"cut'),
    (Level, "not high"),
    (Level, "low or high"),
    (Level, "hig"),
]


@either_spec
@pytest.mark.parametrize(("shape", "reply", "expected"), RECOVERED, ids=lambda x: ascii(x)[:90])
def test_recovers(spec, shape, reply, expected):
    value = decode(spec(shape), reply)
    assert value == expected
    assert type(value) is type(expected)


@either_spec
@pytest.mark.parametrize(("shape", "reply"), REFUSED, ids=lambda x: ascii(x)[:90])
def test_refuses(spec, shape, reply):
    with pytest.raises(InvalidOutputError):
        decode(spec(shape), reply)
