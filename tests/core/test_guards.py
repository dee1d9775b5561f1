import pytest
from hypothesis import given
from hypothesis import strategies as st

from wardian.core.workflow.guards import GuardError, holds, parse, paths

SCOPE = {
    "input": {"vip": True, "items": [{"sku": "a-1"}], "note": "it's 5 && up", "padded": " " * 10_000 + "secret"},
    "variables": {"score": 7, "quoted": " 7 ", "zero": 0, "one": 1, "nothing": None, "none": [], "big": 2**53 + 1},
    "metadata": {"größe": "groß"},
}


@pytest.mark.parametrize(
    "guard",
    [
        *("", " ", "true", "always", "default", "!never", "else:false", "else: score > 9 || zero"),
        *("score == 7", "score === 7.0", "score != '7'", "quoted !== 7", "one != true", "input.vip != 1"),
        *("quoted >= 7", "nothing < 1", "input.vip > 0", "score>-1.5e0", "big > 9007199254740992"),
        *("none", "input.items", "!zero", "!nothing", "!absent", "!score == 1", "absent != null", "nothing == null"),
        *("exists(nothing)", "!exists(absent)", "!exists(variables.score.deeper)", "!exists(input.items.1)"),
        *("input.items.0.sku == a-1", "input.items.length == 1", "metadata.größe == groß"),
        *('''input.note == "it's 5 && up"''', r"input.note == 'it\'s 5 && up'"),
        *(r'matches(input.items.0.sku, "^(a|b)-\d+$")', 'matches(input.padded, "secret")', '!matches(score, "7")'),
        *("true || false && false", "!((true || false) && false)", "!(absent < 1) && !(absent >= 1)"),
    ],
)
def test_a_guard_holds_and_its_negation_does_not(guard):
    assert holds(guard, SCOPE) is True
    assert holds(guard.removeprefix("else:") if guard.startswith("else:") else f"else:{guard}", SCOPE) is False


@pytest.mark.parametrize(
    ("guard", "words"),
    [
        ("score >", "column 8: expected a number"),
        ("(a || b", "expected `)`"),
        ("a = 1", "Write =="),
        ("a == 1 and b", "Write &&"),
        ("a == 'open", "never closed"),
        ("a == “open”", "straight quotes"),
        ("input.a == input.b", "two paths"),
        ("inputs.a", "cannot begin with inputs"),
        ("day > '2024-01-01'", "compares numbers"),
        ("exist(a)", "Did you mean exists"),
        ("5 < a", "expected a path"),
        ("matches(a, '(a+)+$')", "repeated group"),
        ("matches(a, '((a|b)c){2}')", "repeated group"),
        (r"matches(a, '(a)\1')", "backreferences"),
        ("matches(a, '(?=a)')", "Lookarounds"),
        (f"matches(a, '{'a' * 129}')", "limit is 128"),
        ("(" * 500 + "a" + ")" * 500, "nests"),
        ("!" * 1000 + "a", "nests"),
        ("a" * 1025, "limit is 1024"),
    ],
    ids=lambda text: text[:20],
)
def test_a_malformed_guard_is_refused_with_its_cause(guard, words):
    with pytest.raises(GuardError) as error:
        parse(guard)
    assert words in str(error.value)


def test_a_pattern_that_would_backtrack_for_years_ends():
    assert not holds(f'matches(a, "{"a*" * 30}b")', {"variables": {"a": "a" * 100_000}})


def test_the_longest_chain_can_be_evaluated():
    assert holds("a||" * 340 + "b", {"variables": {"b": 1}})


def test_the_paths_that_a_guard_reads_are_listed():
    assert paths("a || !exists(input.b.0)") == (("variables", "a"), ("input", "b", "0"))


FORMULAS = st.recursive(
    st.sampled_from("abc"),
    lambda inner: (
        st.builds("({})".format, inner)
        | st.builds("!{}".format, inner)
        | st.builds("{} {} {}".format, inner, st.sampled_from(["&&", "||"]), inner)
    ),
    max_leaves=8,
)


@given(FORMULAS, st.fixed_dictionaries(dict.fromkeys("abc", st.booleans())))
def test_operators_bind_as_in_python(guard, variables):
    python = guard.replace("&&", "and").replace("||", "or").replace("!", "not ")
    assert holds(guard, {"variables": variables}) == eval(python, {}, variables)


@given(st.lists(st.sampled_from([*"()!,'\"\\.a1 ", "&&", "==", "<", "exists", "matches", "else:"])).map("".join))
def test_any_text_is_a_guard_or_a_clear_error(text):
    try:
        result = holds(text, SCOPE)
    except GuardError as error:
        result = "column" in str(error) or None
    assert isinstance(result, bool)
