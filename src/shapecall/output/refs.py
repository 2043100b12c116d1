"""Local references in a JSON Schema: following them, moving them and inlining them.

Nothing here changes its input or fetches anything. A reference that leaves the document is
left as it is.
"""

from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import quote, unquote, urldefrag, urljoin

Schema = dict[str, Any]

DEFINITIONS = ("$defs", "definitions")
ANNOTATIONS = frozenset(
    {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"}
)
_DATA = frozenset({"const", "default", "enum", "example", "examples"})
_NAME_MAPS = frozenset(
    {*DEFINITIONS, "properties", "patternProperties", "dependencies", "dependentSchemas"}
)
_INDIRECT = frozenset({"anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref"})
_DYNAMIC = ("$dynamicRef", "$recursiveRef")
_ANCHORS = ("$anchor", "$dynamicAnchor")
_MAX_INLINED_SCHEMAS = 5_000
_MAX_INLINED_DEPTH = 64


def inline_refs(schema: Schema) -> Schema:
    """An equal schema in which only recursive references remain.

    Past a bound on size and depth, further references remain too, with their definitions.
    """
    if not any("$ref" in node for node, _ in walk(schema)):
        return {key: copy(value) for key, value in schema.items() if key not in DEFINITIONS}
    return _Inliner(localised(schema)).run()


def localised(schema: Schema) -> Schema:
    """A copy whose local references are all pointers from the root, so it needs no ids."""
    root: Schema = copy(schema)
    id_key = "id" if is_draft(root, "03", "04") else "$id"
    nodes = list(walk(root))
    bases: dict[int, str] = {}
    places = {"": "#"}
    for node, pointer in nodes:
        base = bases.get(id(node), "")
        if isinstance(node.get(id_key), str):
            address = _join(base, node.pop(id_key)).rstrip("#")
            places.setdefault(address, pointer)
            base = address.partition("#")[0]
        for key in _ANCHORS:
            if isinstance(node.get(key), str):
                places.setdefault(f"{base}#{node.pop(key)}", pointer)
        bases[id(node)] = base
        bases.update((id(child), base) for child, _ in children(node))
    for node, _ in nodes:
        for key in _DYNAMIC:  # Within one document they are ordinary references.
            if key in node and "$ref" not in node:
                node["$ref"] = node.pop(key)
        if isinstance(node.get("$ref"), str):
            address = _join(bases[id(node)], node["$ref"])
            document, _, fragment = address.partition("#")
            if document in places and fragment[:1] in ("", "/"):
                node["$ref"] = places[document] + fragment
            elif address in places:
                node["$ref"] = places[address]
    return root


def moved(schema: Schema, pointer: str, staying: Collection[str] = ()) -> Schema:
    """A copy whose references hold once it is at `pointer`, and the keys `staying` at the root."""
    result: Schema = copy(schema)
    unmoved = tuple(f"#/{key}/" for key in staying)
    for node, _ in walk(result):
        ref = node.get("$ref")
        if isinstance(ref, str) and ref.startswith("#") and not ref.startswith(unmoved):
            node["$ref"] = pointer + ref[1:]
    return result


def resolve(root: Schema, ref: str) -> Any:
    """What a pointer names. Raises LookupError for any other reference."""
    if ref != "#" and not ref.startswith("#/"):
        raise LookupError(ref)
    target: Any = root
    try:
        for part in unquote(ref).split("/")[1:]:
            key = part.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
    except (TypeError, ValueError):
        raise LookupError(ref) from None
    return target


def is_object(schema: Schema) -> bool:
    """Whether a schema is plainly of an object. Whoever lists properties means that type."""
    kind = schema.get("type", "object" if "properties" in schema else None)
    return kind in ("object", ["object"]) and _INDIRECT.isdisjoint(schema)


def is_draft(root: Schema, *numbers: str) -> bool:
    return any(f"draft-{number}" in str(root.get("$schema")) for number in numbers)


def ignores_siblings(root: Schema) -> bool:
    """Until 2019, keywords beside a reference had no effect."""
    return is_draft(root, "03", "04", "06", "07")


def definition_name(ref: str, taken: Collection[str]) -> str:
    """A name under `$defs` that needs no escaping and is not in `taken`."""
    last = unquote(ref).rpartition("/")[2] if ref != "#" else "Root"
    stem = "".join(char if char.isascii() and char.isalnum() else "_" for char in last) or "_"
    name, number = stem, len(taken)
    while name in taken:
        number += 1
        name = f"{stem}{number}"
    return name


def children(node: Schema) -> Iterator[tuple[Schema, tuple[str | int, ...]]]:
    """The schemas directly inside one. Unknown keywords count: references may point there."""
    for key, value in node.items():
        if key in _DATA:
            continue
        if isinstance(value, list) or (key in _NAME_MAPS and isinstance(value, dict)):
            members = enumerate(value) if isinstance(value, list) else value.items()
            yield from ((each, (key, name)) for name, each in members if isinstance(each, dict))
        elif isinstance(value, dict):
            yield value, (key,)


def walk(root: Schema) -> Iterator[tuple[Schema, str]]:
    """Every schema in a document with its pointer, parents first, at any depth."""
    stack = [(root, "#")]
    while stack:
        node, pointer = stack.pop()
        yield node, pointer
        for child, path in children(node):
            parts = (str(part).replace("~", "~0").replace("/", "~1") for part in path)
            stack.append((child, f"{pointer}/{quote('/'.join(parts), safe='/$')}"))


def copy(value: Any) -> Any:
    """A deep copy of JSON, at any depth, in which no part is shared with another."""
    holder = [value]
    stack: list[Any] = [holder]
    while stack:
        parent = stack.pop()
        for key in range(len(parent)) if isinstance(parent, list) else parent:
            if isinstance(child := parent[key], dict | list | tuple):
                parent[key] = dict(child) if isinstance(child, dict) else list(child)
                stack.append(parent[key])
    return holder[0]


def _join(base: str, ref: str) -> str:
    try:  # urljoin drops a base such as urn:x, even before a bare fragment.
        return urldefrag(base).url + ref if ref.startswith("#") else urljoin(base, ref)
    except ValueError:
        return ref


class _Inliner:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._room = _MAX_INLINED_SCHEMAS
        self._names: dict[str, str] = {}
        self._kept: Schema = {}
        self._recursive: dict[str, bool] = {}
        self._edges: dict[str, set[str]] = {}
        self._todo: list[tuple[Schema, int]] = []

    def run(self) -> Schema:
        result = self._target("#")
        if isinstance(result.get("$ref"), str):  # A recursive root is still shown in place.
            self._substitute(result)
        self._todo.append((result, 0))
        for node, depth in self._todo:  # Breadth first, so the bound spares the top levels.
            self._expand(node, depth)
            self._todo.extend((child, depth + 1) for child, _ in children(node))
        return {**result, "$defs": self._kept} if self._kept else result

    def _expand(self, node: Schema, depth: int) -> None:
        while isinstance(ref := node.get("$ref"), str):
            if self._room <= 0 or depth > _MAX_INLINED_DEPTH or self._is_recursive(ref):
                self._keep(node, ref)
                return
            if not self._substitute(node):
                return

    def _substitute(self, node: Schema) -> bool:
        try:
            target = self._target(node["$ref"])
        except LookupError:
            return False
        del node["$ref"]
        self._room -= sum(1 for _ in walk(target))
        if ignores_siblings(self._root):
            for key in node.keys() - ANNOTATIONS - {"$schema"}:
                del node[key]
        target.pop("$schema", None)
        if node.keys() <= ANNOTATIONS | {"$schema"} or _are_independent(node, target):
            node.update({**target, **node})
        else:
            node["allOf"] = [target, *node.get("allOf", [])]
        return True

    def _keep(self, node: Schema, ref: str) -> None:
        if ref not in self._names:
            try:
                target = self._target(ref)
            except LookupError:
                return
            self._names[ref] = definition_name(ref, self._kept)
            self._kept[self._names[ref]] = target
            self._todo.append((target, 0))
        node["$ref"] = f"#/$defs/{self._names[ref]}"

    def _target(self, ref: str) -> Schema:
        target = resolve(self._root, ref)
        if not isinstance(target, dict):
            return {} if target else {"not": {}}
        result: Schema = copy({key: target[key] for key in target if key not in DEFINITIONS})
        for node, _ in walk(result):
            for key in DEFINITIONS:
                node.pop(key, None)
        return result

    def _is_recursive(self, ref: str) -> bool:
        if ref not in self._recursive:
            reached: set[str] = set()
            stack = [ref]
            while stack and ref not in reached:
                found = self._refs_in(stack.pop()) - reached
                reached |= found
                stack.extend(found)
            self._recursive[ref] = ref in reached
        return self._recursive[ref]

    def _refs_in(self, ref: str) -> set[str]:
        if ref not in self._edges:
            try:
                found = [node.get("$ref") for node, _ in walk(self._target(ref))]
            except LookupError:
                found = []
            self._edges[ref] = {each for each in found if isinstance(each, str)}
        return self._edges[ref]


def _are_independent(first: Schema, second: Schema) -> bool:
    """Whether two schemas mean the same side by side in one as they do apart."""
    keys = first.keys() | second.keys()
    looks_at_siblings = any(key.startswith(("additional", "unevaluated", "prefix")) for key in keys)
    shared = (first.keys() & second.keys()) - ANNOTATIONS
    return not (looks_at_siblings or shared or keys & {"if", "contains", "$ref"})
