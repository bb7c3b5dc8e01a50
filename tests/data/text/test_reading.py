import codecs
import gzip
import os
import re
import unicodedata

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from jaxgan.data.text import encodings, text_files
from jaxgan.data.text.tokens import read_text
from jaxgan.errors import UserError
from tests.data.samples import characters

WESTERN = "“Café?” said Zoë — and the naïve waiter nodded.\n\n\tIt cost 5 €.\n" * 3
WORLD = WESTERN + "Привет, мир. 你好，世界。 مرحبا 🙂\n"


SAVED = {
    "utf-8": WORLD.encode(),
    "utf-8 with a mark": WORLD.encode("utf-8-sig"),
    "utf-16": WORLD.encode("utf-16"),
    "utf-16, big-endian": codecs.BOM_UTF16_BE + WORLD.encode("utf-16-be"),
    "utf-16 with no mark": WORLD.encode("utf-16-le"),
    "utf-16, big-endian with no mark": WORLD.encode("utf-16-be"),
    "utf-32": WORLD.encode("utf-32"),
    "crlf": WORLD.replace("\n", "\r\n").encode(),
    "crlf in utf-16": WORLD.replace("\n", "\r\n").encode("utf-16"),
    "cr": WORLD.replace("\n", "\r").encode(),
    "no last line break": WORLD[:-1].encode(),
    "accents apart": unicodedata.normalize("NFD", WORLD).encode(),
    "marked files joined": b"".join(line.encode("utf-8-sig") for line in WORLD.splitlines(True)),
}


@pytest.mark.parametrize("chunk_bytes", [1, 7, 1 << 20])
@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_clean_text(save, monkeypatch, caplog, form, chunk_bytes):
    clean = read_text(save(WORLD, "clean.txt"))
    monkeypatch.setattr(encodings, "CHUNK_BYTES", chunk_bytes)
    path = save(SAVED[form])
    assert characters(path) == WORLD
    assert read_text(path).fingerprint == clean.fingerprint
    assert not caplog.messages


@hypothesis.given(st.text(st.characters(exclude_categories=["Cc", "Cs", "Cf"])))
def test_no_character_of_any_script_is_dropped(tmp_path_factory, line):
    path = tmp_path_factory.mktemp("script") / "text.txt"
    path.write_bytes(f"a{line}\n".encode())
    assert characters(path) == unicodedata.normalize("NFC", f"a{line}\n")


@pytest.mark.parametrize(("distinct", "bytes_each"), [(256, 1), (257, 2)])
def test_ids_are_as_small_as_the_vocabulary_allows(save, distinct, bytes_each):
    text = read_text(save("".join(chr(0x4E00 + i) for i in range(distinct - 1))))
    assert text.ids.itemsize == bytes_each
    np.testing.assert_array_equal(text.ids, [*range(1, distinct), 0])


@pytest.mark.parametrize(
    ("line", "encoding"),
    [
        ("Parfois, à peine ma bougie éteinte, mes yeux se fermaient très vite.", "cp1252"),
        ("Zażółć gęślą jaźń. Litwo, ojczyzno moja, ty jesteś jak zdrowie.", "cp1250"),
        ("Az első összefüggő szöveg a Halotti beszéd, és egyszerű szavakból áll.", "iso8859_2"),
        ("Türkçe, Güneydoğu Avrupa'da konuşulan bir dildir. Işık ağır ağır yayıldı.", "cp1254"),
        (WESTERN.strip(), "cp1252"),
        ("今天天气很好，我们去公园看花。", "gbk"),
        ("今天天氣很好，我們去公園看花。", "big5"),
        ("吾輩は猫である。名前はまだ無い。", "shift_jis"),
        ("오늘은 날씨가 좋아서 공원에 갔습니다.", "euc_kr"),
        ("Сегодня хорошая погода, и мы идём в парк.", "koi8_r"),
        ("Сегодня хорошая погода, и мы идём в парк.", "cp1251"),
    ],
)
def test_a_code_page_is_read_right_or_is_among_those_suggested(save, caplog, line, encoding):
    path, text = save((f"{line}\n" * 20).encode(encoding)), f"{line}\n" * 20
    assert characters(path, encoding) == text
    assert not caplog.messages
    try:
        readings = [characters(path)]
        assert "is not UTF-8" in caplog.text
    except UserError as refusal:
        readings = [characters(path, x) for x in re.findall(r"encoding=(\w+)", str(refusal))]
    assert text in readings


@pytest.mark.parametrize(
    ("line", "encoding"), [("Привет, мир.\n", "cp1251"), ("吾輩は猫である。\n", "shift_jis")]
)
def test_other_code_pages_must_be_named(save, line, encoding):
    path = save((line * 5).encode(encoding))
    with pytest.raises(UserError, match=r"(?s)line 1 .*data\.encoding"):
        read_text(path)
    assert characters(path, encoding) == line * 5


def test_damaged_utf8_does_not_pass_for_windows_1252(save):
    with pytest.raises(UserError, match="line 10 has the byte 0xE9"):
        read_text(save(WESTERN.encode() + b"caf\xe9\n"))
    with pytest.raises(UserError, match="line 51 has the byte 0xE9"):
        read_text(save("The café was closed, so we all went home.\n".encode() * 50 + b"caf\xe9\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no text"),
        (codecs.BOM_UTF8 + b" \r\n\r\n", "holds no text"),
        (gzip.compress(WORLD.encode(), mtime=0)[:-9], "cut off"),
        (b"%PDF-1.7\n", "not plain text"),
        (np.random.default_rng(0).bytes(5000), "not plain text"),
        (b"line\n" * 5000 + bytes(100), "NUL character"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (WORLD.encode("utf-16")[:-1], "not valid utf-16"),
        ("".join(map(chr, range(0x30000, 0x40001))), "limit is 65,536"),
    ],
    ids=["empty", "blank", "gzip", "pdf", "noise", "zeros later", "lfs", "cut off", "too varied"],
)
def test_what_is_no_usable_text_is_refused_by_name(save, content, message):
    with pytest.raises(UserError, match=rf"text\.txt.*{message}"):
        read_text(save(content))


def test_missing_sources_and_pipes_are_refused(tmp_path):
    for source in ("absent.txt", "*.txt"):
        with pytest.raises(UserError, match="Found no file"):
            read_text(f"{tmp_path}/{source}")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UserError, match="is a pipe"):
        read_text(f"{tmp_path}/pipe")
    with pytest.raises(UserError, match="holds no text"):
        read_text(str(tmp_path))


def test_a_folder_is_read_in_name_order_without_its_litter(save, tmp_path, caplog):
    save("second".encode("utf-16"), "b/c.txt")
    save("first", "a.txt")
    save("hidden", ".notes")
    save("[.ShellClassInfo]", "desktop.ini")
    save(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "cover.png")
    (tmp_path / "b" / "up").symlink_to(tmp_path)
    assert characters(tmp_path) == "first\nsecond\n"
    assert "cover.png" in caplog.text


def test_globs_lists_and_names_that_look_like_them(save, tmp_path):
    one, two = save("one", "1.txt"), save("two", "2.txt")
    odd = save("odd", "Austen, Jane [1813].text")
    assert characters(tmp_path / "*.txt") == "one\ntwo\n"
    assert characters(f"{two}, {one}") == "two\none\n"
    assert characters(odd) == "odd\n"


def test_a_text_is_held_once_until_it_is_rewritten(save):
    path = save("before")
    text = read_text(path)
    assert read_text(path) is text
    save("afterwards")
    assert characters(path) == "afterwards\n"


def test_no_source_means_shakespeare_fetched_once(server, monkeypatch):
    monkeypatch.setattr(text_files, "SHAKESPEARE_URL", server.url)
    server.answers = [lambda handler: handler.send("To be,\r\nor not".encode("utf-8-sig"))]
    assert characters("") == characters("") == "To be,\nor not\n"
    assert server.requests == 1


def test_a_failed_fetch_says_how_to_supply_a_file(server):
    server.answers = [lambda handler: handler.send(b"", status=403)]
    with pytest.raises(UserError, match=r"--config\.data\.source=FILE"):
        read_text(server.url)


@pytest.mark.parametrize("name", ["gutenberg-11-alice", "gutenberg-1513-romeo-and-juliet"])
def test_real_books_are_read_as_python_reads_them_less_their_licence(real_data, name):
    path = real_data / "text" / f"{name}.txt"
    lines = path.read_text("utf-8-sig").splitlines(keepends=True)
    start, end = [
        n for n, line in enumerate(lines) if line.startswith(("*** START OF", "*** END OF"))
    ]
    story = characters(path)
    assert "".join(lines[start + 1 : end]).startswith(story)
    assert len(story) > 0.99 * len("".join(lines[start + 1 : end]))
    assert "Project Gutenberg" not in story[-5000:]


def test_a_readme_and_a_licence_are_no_text_unless_they_are_named(save, tmp_path):
    save("X:1", "ABC/jig.abc")
    save("Play them freely.", "LICENSE.md")
    assert characters(save("# Jigs", "README.md")) == "# Jigs\n"
    assert characters(tmp_path) == "X:1\n"


@hypothesis.given(st.lists(st.integers(0, 300), min_size=1, max_size=5), st.floats(0.05, 0.9))
def test_each_file_gives_its_share_to_the_held_out_part(tmp_path_factory, lengths, share):
    folder = tmp_path_factory.mktemp("texts")
    texts = [
        f"{n}" + "".join(chr(0x4E00 + 400 * n + k) for k in range(length)) + "\n"
        for n, length in enumerate(lengths)
    ]
    for number, text in enumerate(texts):
        (folder / f"{number}.txt").write_text(text)
    read = read_text(str(folder), held_out=share)
    ends = ["".join(read.vocabulary[each] for each in end) for end in read.ends]
    assert all(
        abs(len(end) - share * len(text)) <= 1 for end, text in zip(ends, texts, strict=True)
    )
    starts = [text.removesuffix(end) for end, text in zip(ends, texts, strict=True)]
    assert "".join(read.vocabulary[each] for each in read.ids) == "".join(starts + ends)
    assert read.fingerprint == read_text(str(folder), as_one=True).fingerprint
