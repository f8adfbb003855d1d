"""Checks that the C++ sources can be translated. CONTRIBUTING.md gives the rules.

usage: check_messages.py [FILE OR FOLDER]...
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|\#include[^\n]*)
      | (?P<string>(?:(?:R"(?P<mark>\w*)\(.*?\)(?P=mark)"|"(?:[^"\\\n]|\\.)*")\s*)+)
      | (?P<other>\d[\w.']*|'(?:[^'\\]|\\.[^']*)'|\w+|[+=!]=|\S)""",
    re.S | re.X,
)
# The functions that translate, and how many of their first arguments are messages.
MARKERS = {"tr": 1, "fail": 1, "tr_plural": 2}
# Their literals are compared with other programs' text, and are not shown.
READERS = {
    *("contains", "starts_with", "ends_with", "find", "rfind", "split_once", "matches_pattern"),
    *("matches_any", "replace_all", "static_assert"),
}
# Two words, a word with a space beside it, or a word with a capital: English, unless a comment denies it.
WORD = r"[A-Za-z][a-z']+"
PROSE = re.compile(rf"(?<![\w./-]){WORD},? [a-z]{{2}}|(^|\}}) [a-z]{{2,}}\b(?![=/])|^[A-Z][a-z]+[.:]?$")


@dataclass
class Call:
    name: str
    joined: bool  # a + stands before it
    argument: int = 0
    messages: list[str] = field(default_factory=list)


def text_of(literals: str) -> str:
    return re.sub(r"\\.", "\n", re.sub(r'^"|"\s*$|(?<!\\)"\s*"', "", literals))


def placeholders(message: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\{(\w*)[:}]", message.replace("{{", ""))))


def problems_of_call(call: Call, following: list[str], outer: list[Call]) -> Iterator[str]:
    if not call.messages:
        return
    names = [[name for name in placeholders(message) if name != "count"] for message in call.messages]
    if names[0] != names[-1]:
        yield "both plural forms need the same placeholders, in the same order"
    if any(message != message.strip() for message in call.messages):
        yield "a message starts or ends with white space"
    if call.joined or (following[0] == "+" and following[1].strip() != '"\\n"'):
        yield "a message is joined with +; write one whole sentence, or use join_sentences()"
    if any(each.name in MARKERS and each.messages for each in outer):
        yield "a message is inside another; write a whole sentence for each case"


def problems(source: str) -> Iterator[tuple[int, str]]:
    """Yields the position and description of each problem."""
    tokens = list(TOKEN.finditer(source))
    texts = [token[0] for token in tokens] + ["", ""]
    calls: list[Call] = []
    excused = None  # the depth of the statement or block that follows `// untranslated: reason`
    for index, token in enumerate(tokens):
        text = token[0]
        if text.startswith("// untranslated: "):
            excused = len(calls) if excused is None else excused
        elif text in "({[":
            calls.append(Call(texts[index - 1] if text == "(" else "", texts[index - 2] == "+"))
        elif text in ")}]":
            call = calls.pop()
            if excused is None:
                found = problems_of_call(call, texts[index + 1 : index + 3], calls)
                yield from ((token.start(), problem) for problem in found)
            elif len(calls) < excused or (len(calls) == excused and text == "}"):
                excused = None
        elif text in ",;":
            if calls:
                calls[-1].argument += 1
            if len(calls) == excused:
                excused = None
        elif token["string"]:
            compared = {texts[index - 1], texts[index + 1]} & {"==", "!="}
            if calls and calls[-1].argument < MARKERS.get(calls[-1].name, 0):
                calls[-1].messages.append(text_of(text))
            elif compared or excused is not None or any(call.name in READERS for call in calls[-2:]):
                continue
            elif PROSE.search(text_of(text)):
                yield token.start(), f"English outside tr(): {' '.join(text.split())[:60]}"


def main() -> int:
    places = [Path(name) for name in sys.argv[1:]] or [Path(__file__).parent.parent / "src"]
    files = [file for place in places for file in sorted(place.rglob("*")) or [place]]
    status = 0
    for file in (file for file in files if file.suffix in (".cpp", ".h")):
        source = file.read_text("utf-8")
        for position, problem in problems(source):
            line = source.count("\n", 0, position) + 1
            print(f"{file}:{line}: {problem}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
