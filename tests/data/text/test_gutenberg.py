import logging

import pytest

from jaxgan.data.text import encodings
from tests.data.samples import characters

STORY = "\nOnce there was a fox.\n\n*** It ran. ***\nThe end of the fox.\n"


def book(story=STORY, ending="*** END OF THE PROJECT GUTENBERG EBOOK A FOX ***"):
    start = "*** START OF THIS PROJECT GUTENBERG EBOOK A FOX,\nVOLUME 2 ***"
    return f"Title: A Fox\n\n{start}\n{story}{ending}\n\nSection 1. General Terms of Use\n"


@pytest.mark.parametrize("chunk_bytes", [7, 1 << 20])
@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        (book(), STORY),
        (book().replace("\n", "\r\n"), STORY),
        (book(ending="End of Project Gutenberg's Fox\n*** END OF THIS PROJECT GUTENBERG"), STORY),
        (book() + book("A hen.\n"), STORY + "A hen.\n"),
        (book(ending="").partition("\n\nSection")[0], STORY),
    ],
)
def test_only_the_books_are_read(save, monkeypatch, caplog, saved, expected, chunk_bytes):
    monkeypatch.setattr(encodings, "CHUNK_BYTES", chunk_bytes)
    with caplog.at_level(logging.INFO, "jaxgan"):
        assert characters(save(saved)) == expected
    assert "Leaving out Project Gutenberg's header and licence" in caplog.text


def test_a_long_text_beside_a_book_is_kept(save):
    own = "My own words.\n" * 4000
    assert characters(save(book() + own)).endswith(own)
    assert characters(save(own + book(), "first.txt")).startswith(own)
