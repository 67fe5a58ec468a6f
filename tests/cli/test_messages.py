"""Checks the wording of the messages in the C++ sources. It needs no build."""

import re

from conftest import ROOT

# Comments and character literals are matched too, so that a quote inside one starts no string.
TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|'(?:[^'\\]|\\.)'"""
    r"""|R"(?P<delimiter>\w*)\((?P<raw>.*?)\)(?P=delimiter)\""""
    r"""|"(?P<plain>(?:[^"\\\n]|\\.)*)\"""",
    re.S,
)
PRONOUN = re.compile(r"(this|these|it) ")


def find_leading_pronouns(source):
    """Returns the line number and text of each string literal that begins with a pronoun."""
    matches = []
    previous_end = None
    for token in TOKEN.finditer(source):
        text = token["raw"] or token["plain"]
        if text is None:
            continue
        # Adjacent literals are one string, and the formatter splits them at any word.
        is_continuation = previous_end and not source[previous_end : token.start()].strip()
        if not is_continuation and PRONOUN.match(text):
            matches.append((source.count("\n", 0, token.start()) + 1, text))
        previous_end = token.end()
    return matches


def test_the_scan_finds_only_the_starts_of_strings():
    source = """// "this is a comment"
        fail("this is plain", '"', R"j(it is "raw")j");
        fail("the row is split where "
             "it continues", "iterations", "these are last");
    """
    assert find_leading_pronouns(source) == [
        (2, "this is plain"),
        (2, 'it is "raw"'),
        (4, "these are last"),
    ]


def test_no_message_begins_with_a_pronoun():
    paths = [path for name in ("engine", "tools") for path in (ROOT / name).rglob("*.[ch]pp")]
    assert paths
    violations = [
        f"{path.relative_to(ROOT)}:{line}: {text}"
        for path in sorted(paths)
        for line, text in find_leading_pronouns(path.read_text())
    ]
    assert not violations, "Name the subject of each message:\n" + "\n".join(violations)
