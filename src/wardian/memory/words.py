"""Text as search terms. It is done here, not by the database, so that every store finds the same."""

import re
import unicodedata
from functools import cache, lru_cache
from pathlib import Path

import snowballstemmer  # type: ignore[import-untyped]

_HAN = "\u3005\u3400-\u9fff\U00020000-\U0003ffff"
# With Thai, Lao, Burmese, Khmer and kana; and Korean, which joins its particles to the word.
_UNSPACED = f"{_HAN}\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30fa\u30fc\uac00-\ud7a3"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # Their vowel signs are not \w.
_WORD = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_INDIC}])+)")
_ASCII_WORD = re.compile("[a-z0-9]+")
_ACCENTS = re.compile("[\u00ad\u0300-\u036f\u0591-\u05bd\u064b-\u0652\u200b-\u200d]")
_IS_HAN = re.compile(f"[{_HAN}]").match
_GRAMMAR = re.compile("[的了是在我你他她它们們这這那什么麼吗嗎呢吧和有个個不也就都很请請一怎哪私何\u3041-\u309f]")


def ends(query: str) -> str:
    """A long request says what it wants at its start or its end."""
    return query if len(query) <= 4000 else f"{query[:2000]} {query[-2000:]}"


def folded(text: str) -> str:
    """Without case, accents or variant forms."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()))


@cache
def _stop_words() -> list[frozenset[str]]:
    """A language a line, English first. Published lists also hold words such as "name" and "home"."""
    lines = Path(__file__).with_name("stop_words.txt").read_text("utf-8").splitlines()
    return [frozenset(folded(line).split()) for line in lines]


@lru_cache(50_000)
def _stem(word: str) -> str:
    """A stemmer cannot be shared between threads."""
    return str(snowballstemmer.stemmer("russian" if "а" <= word[0] <= "я" else "english").stemWord(word))


def terms(text: str) -> dict[str, str]:
    """Each term, with a word that it stands for. A script without spaces gives its pairs of characters."""
    if text.isascii():
        return {_stem(word): word for word in _ASCII_WORD.findall(text.lower())}
    found = {}
    for run, word in _WORD.findall(folded(text)):
        if word:
            found[_stem(word)] = word
        for at, character in enumerate(run):
            if len(run) == 1 or _IS_HAN(character):
                found[character] = character
            if len(pair := run[at : at + 2]) == 2:
                found[pair] = pair
    return found


def telling(text: str) -> dict[str, str]:
    """The terms that are not mere grammar. "Die" and "war" are grammar only where the text looks German."""
    stops = _grammar_of(found := terms(text))
    return {term: word for term, word in found.items() if word not in stops and not _GRAMMAR.search(word)}


def _grammar_of(found: dict[str, str]) -> frozenset[str]:
    words = set(found.values())
    english, *others = _stop_words()
    likeliest = max(others, key=lambda stops: len(stops & words))
    return likeliest if len(likeliest & words) > max(1, len(english & words)) else english


def is_english(text: str) -> bool:
    return _grammar_of(terms(text)) is _stop_words()[0]


@cache
def _everyday() -> frozenset[str]:
    return frozenset(terms(Path(__file__).with_name("everyday_words.txt").read_text("utf-8")))


def is_everyday(term: str) -> bool:
    """Whether it is a small number or an English word that turns up in texts on any subject."""
    return term in _everyday() or (term.isdigit() and len(term) < 3)


def sought(query: str) -> dict[str, str]:
    """A query that is all grammar, such as "The Who", can still be found as a phrase."""
    return telling(query) or terms(query)


def pieces(text: str) -> list[str]:
    """Its words between spaces, and its runs of a script without them. Joined, they find one phrase in another."""
    return [run or f" {word} " for run, word in _WORD.findall(folded(text))]
