"""Tables and compressed files give the text that a plain file gives."""

import bz2
import csv
import gzip
import io
import json
import lzma

import hypothesis
import pytest
from hypothesis import strategies as st

from jaxgan.data.text import encodings
from jaxgan.errors import UserError
from jaxgan.io import archives
from tests.data.samples import characters

CELLS = [f'Day {n}: "Café’s open," said Zoë; twice.\n  The roses were red.' for n in range(9)]
TEXT = "".join(f"{cell}\n" for cell in CELLS)
OBJECTS = [{"id": number, "text": cell} for number, cell in enumerate(CELLS)]
JSONL = "".join(f"{json.dumps(each)}\n" for each in OBJECTS)


def table(cells=CELLS, header=("id", "text", "date"), **dialect):
    rows = [[number, cell, "2020-01-02"] for number, cell in enumerate(cells)]
    csv.writer(buffer := io.StringIO(), **dialect).writerows([header, *rows])
    return buffer.getvalue()


SAVED = {
    "a.txt.gz": gzip.compress(TEXT.encode()),
    "a.txt.bz2": bz2.compress(TEXT.encode("utf-16")),
    "a.xz": lzma.compress(TEXT.encode()),
    "a.jsonl": JSONL,
    "a.jsonl.gz": gzip.compress(JSONL.encode()),
    "gaps.jsonl": f'\n{{"text": null}}\n{JSONL}{{"text": ""}}',
    "strings.ndjson": "\n".join(map(json.dumps, CELLS)),
    "lines.json": JSONL,
    "list.json": json.dumps(OBJECTS, indent=2, ensure_ascii=False),
    "a.csv": table(),
    "a.tsv": table(delimiter="\t").encode("utf-16"),
    "excel.CSV": f"My diary;;\n\n{table(header=['ID', 'Text ', ''], delimiter=';')};;\n".encode(
        "utf-8-sig"
    ),
    "joined.csv": table(CELLS[:4]) + table(CELLS[4:]),
}


@pytest.mark.parametrize("chunk_bytes", [7, 1 << 20])
@pytest.mark.parametrize("name", SAVED)
def test_every_form_gives_the_plain_text(save, monkeypatch, name, chunk_bytes):
    monkeypatch.setattr(encodings, "CHUNK_BYTES", chunk_bytes)
    assert characters(save(SAVED[name], name)) == TEXT


@hypothesis.given(
    st.lists(st.text(' ,;\t|"\\\nab').map("{}.".format), min_size=1), st.sampled_from(",;\t|")
)
def test_any_cell_that_csv_writes_is_read_back(tmp_path_factory, cells, delimiter):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    path.write_text(table(cells, delimiter=delimiter), newline="")
    assert characters(path) == "".join(f"{cell}\n" for cell in cells)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_another_column_is_asked_for(save, name):
    content = SAVED[name].replace("text", "entry").replace("\r", "")
    path = save(content, name)
    with pytest.raises(UserError, match=r"It has: 'id', 'entry'.*data\.text_column"):
        characters(path)
    assert characters(path, column="entry") == TEXT
    assert characters(path, column="none") == content


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,text\n1,fine\n2,one, two\n", "Line 3 .* 3 cells"),
        ("a.csv", "id,text\n1,one\ntwo\n", "Line 3 .* 1 cells"),
        ("a.csv", 'id,text\n1,"never closed\n2,b\n', "Line 2 "),
        ("a.jsonl", '{"text": "a"}\n{"text": "cut', "line 2 "),
        ("a.jsonl", '{"text": ["a"]}\n', r"Line 1 .*\['a'\] in place of text"),
    ],
)
def test_a_broken_row_is_named(save, name, content, message):
    with pytest.raises(UserError, match=message):
        characters(save(content, name))


def test_half_an_emoji_is_replaced(save):
    assert characters(save('{"text": "a\\ud83d"}', "a.jsonl")) == "a\ufffd\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [("index.csv", "id,title\n1,A\n"), ("a.json", '{"n": 1}'), ("a.json", '{\n "n": 1\n}')],
)
def test_a_stray_table_is_passed_over_only_beside_texts(save, tmp_path, caplog, name, content):
    save(content, name)
    save("About the data.", "README.md")
    with pytest.raises(UserError, match=r"data\.text_column"):
        characters(tmp_path)
    save(TEXT, "b.txt")
    assert characters(tmp_path) == TEXT
    assert f"no column 'text': {tmp_path / name}" in caplog.text


def test_a_broken_table_in_a_folder_is_not_passed_over(save, tmp_path):
    save(TEXT, "a.txt")
    save('{"text": "a"}\n{"txt": "b"}\n', "b.jsonl")
    with pytest.raises(UserError, match=r"Line 2 of .*b\.jsonl"):
        characters(tmp_path)


def test_compressed_text_has_a_limit(save, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 2**16)
    assert len(characters(save(gzip.compress(b"a\n" * 2**15), "a.gz"))) == 2**16
    with pytest.raises(UserError, match="the limit for its size"):
        characters(save(gzip.compress(b"a\n" * 2**16), "b.gz"))
