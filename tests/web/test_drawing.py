"""What the server prepares for the page."""

import pytest

from wardian.core.failures import Failure
from wardian.core.values import encode
from wardian.server.web.markdown import MAX_CHARS, tree
from wardian.server.web.preview import ROWS, preview
from wardian.server.web.timeline import said


def test_markdown_keeps_html_as_text_and_pictures_as_links():
    assert tree("<b>a</b> &lt; **b** ![c](https://example.com/c.png)")[2] == [
        "p", {}, "<b>a</b> < ", ["strong", {}, "b"], " !", ["a", {"href": "https://example.com/c.png"}, "c"],
    ]  # fmt: skip


@pytest.mark.parametrize("text", ["*" * 4000 + "word" + "*" * 4000, "> " * 60 + "word", "- " * 30 + "word"], ids=len)
def test_deep_markdown_loses_no_words(text):
    assert b"word" in encode(tree(text))


def test_very_long_text_is_shown_whole_and_unparsed():
    assert tree(text := "*" * (MAX_CHARS + 1)) == ["div", {}, ["pre", {}, text]]


async def test_a_json_answer_is_not_read_as_markdown():
    assert (await said('{"a":"*b*"}'))[2] == ["pre", {"language": "json"}, '{\n  "a": "*b*"\n}']
    assert (await said("[a](https://example.com)"))[2][2][0] == "a"


def test_a_table_is_previewed_as_it_was_saved_and_says_how_much_there_is():
    (sheet,) = preview(("Name;Code\r\n" + "Zoë;007\r\n" * 500).encode("utf-16"), "People.CSV")["sheets"]
    assert sheet["rows"][:2] == [["Name", "Code"], ["Zoë", "007"]]
    assert (len(sheet["rows"]), sheet["height"], sheet["width"]) == (ROWS, 501, 2)


def test_a_page_under_a_pictures_name_is_shown_as_text():
    assert preview(b"<html><script>1</script>", "photo.png")["text"] == "<html><script>1</script>"


@pytest.mark.parametrize(("data", "why"), [(b"", "empty"), (b"\x1f\x8b\x08", "no preview"), (b"%PDF-1.7", "damaged")])
def test_what_has_no_preview_says_why(data, why):
    with pytest.raises(Failure, match=why):
        preview(data, "file")
