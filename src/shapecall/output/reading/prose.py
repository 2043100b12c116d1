"""What the words around a value say about it.

These signs are English and approximate. They are used to refuse a value or to pass over a
mention, never to prefer one answer to another. Each looks at a bounded stretch of text or runs
in linear time.
"""

import re

from shapecall.patterns import pattern

_EXAMPLE = pattern(
    r"\b(?:for (?:example|instance)|hypothetical|placeholder|dummy|made[- ]up|fictional"
    r"|(?<!the )(?<!your )(?:examples?|template)(?!\.?\w)|illustrat\w+"
    r"|(?:a|some) sample|sample (?:output|json|answer|response)"
    r"|(?:would|might|could|should) (?:\w+ )?look|would have"
    r"|(?:such as|e\.g\.|something like|not|instead of|maybe|perhaps|possibly)"
    r"(?: this)?\W*+(?:json\s*+)?\Z)"
    r"|(?:\bnot|n['’]t|\bnever) (?:\w+ )?(?:return|output|use|answer|say)\W*+\Z"
    r"|\A\W*+(?:error|exception|warning|HTTP)\b"
    r"|\bmock (?:data|json|output|response)"
    r"|^\W*+(?:incorrect|wrong|invalid|draft|input|tool_res(?:ponse|ult)"
    r"|expected (?:format|structure)"
    r"|(?:previous|old) (?:answer|attempt|output|response|version))\W*+(?:json\s*+)?\Z",
    re.I | re.M,
)
_CONDITIONAL = pattern(
    r"\b(?:would|if|format|form|like|schema|structure|shape|expected|usually|typical\w*|guess"
    r"|default|input|you (?:sent|gave|provided))\b",
    re.I,
)
_DECLINES = pattern(
    r"\b(?:can ?not|can['’]t|could(?: not|n['’]t)|unable|not able|won['’]t|will not|decline|refuse"
    r"|impossible|not possible|(?:do not|don['’]t) (?:know|have|see)|not enough|insufficient"
    r"|please (?:provide|send|share|paste|supply)|no (?:such|way|data|information))\b",
    re.I,
)
_REFUSES = pattern(
    r"\b(?:can ?not|can['’]t|unable to|not able to|won['’]t|will not) "
    r"(?:help|assist|comply|answer|fulfil+|(?:do|provide|complete|process) (?:that|this|your))\b",
    re.I,
)
_RETRACTS = pattern(
    r"(?:^|[.!?—] ?)[\W_]{0,8}+(?:but |oh,? )?(?:wait|actually|oops|hmm+|correction|no[,.]"
    r"|sorry,|edit:|update:|hold on|on second thought|ignore|disregard|or(?! let)"
    r"|alternatively)(?!\w)"
    r"|\b(?:should be|should have been|is actually) [\"'\d]"
    r"|\b(?:placeholder|dummy|fictional|fictitious|made[- ]up|hypothetical|mock) (?:values?|data)\b"
    r"|\breplace these\b"
    r"|\bscratch that|\bI meant|\bI made (?:a|an) (?:mistake|error)|\bmy mistake"
    r"|\blet me (?:re(?!mind)|fix|correct|try again)"
    r"|(?<!if )\b(?:that|this|the above|which)(?: is| was|['’]s| would be) "
    r"(?:wrong|incorrect|not (?:right|correct|real|accurate)|misleading|invented|made up|a lie"
    r"|(?:(?:just|only|merely) )?(?:an example|a (?:guess|placeholder|template|sample)))"
    r"|\A\W*+(?:is|was|would be) (?:wrong|incorrect|misleading|(?:just |only )?an example)",
    re.I | re.M,
)
_UNFINISHED = pattern(r"(?::|\A[\s,]*+(?:\.\.\.|…)|\A\s*+,|(?:```|~~~)json\w?)\Z", re.I)
_GOES_ON = pattern(
    r"\A[\s`.…,(\[]*+(?:etc\b|and so on|truncated|(?:and )?\d++ more\b)|\A *+[*+] *+[\d(]"
    r"|\bfor brevity|\b(?:remaining|rest of the) \w++ (?:\w++ ){0,2}(?:omitted|truncated|skipped)",
    re.I,
)
_SENTENCE_END = pattern(r"(?<!e\.g)[.!?]\s+(?=\w)|\n\s*\n(?=\w)")
_INTRODUCES = pattern(
    r"(?:[:：=→]|\b(?:is|are|was|were|be|get|got|gives|returns?"
    r"|or|maybe|perhaps|possibly|probably|rather|just|only))[\s*`]*+\Z",
    re.I,
)
_CITES = pattern(
    r"(?:\b(?:sources?|references?|refs?|citations?|see|per|cf|according to)[\s:.]*+|[\w)])\Z", re.I
)
_WINDOW = 300


def introduces(before: str) -> bool:
    """Whether the words present what follows, as in "the primes are"."""
    return bool(_INTRODUCES.search(before[-40:]))


def cites(before: str) -> bool:
    """Whether a bracket after these words is a citation or a subscript."""
    return bool(_CITES.search(before[-40:]))


def refuses(words: str) -> bool:
    """Whether the request itself is turned down, whatever else the reply holds."""
    return bool(_REFUSES.search(words))


def declines(words: str) -> bool:
    """Whether something, not necessarily everything, is said to be out of reach."""
    return bool(_DECLINES.search(words))


def is_example(before: str, *, alone: bool, declined: bool) -> bool:
    """Whether a value is shown rather than given. Beside a refusal, less doubt is enough."""
    sentence = _SENTENCE_END.split(before[-_WINDOW:])[-1]
    if _EXAMPLE.search(sentence):
        return True
    return declined and (not alone or bool(_CONDITIONAL.search(sentence)))


def takes_back(after: str) -> bool:
    """Whether the words after the last value withdraw it, call it a part, or break off."""
    after = after.rstrip()
    return bool(_RETRACTS.search(after) or _GOES_ON.search(after) or _UNFINISHED.search(after))
