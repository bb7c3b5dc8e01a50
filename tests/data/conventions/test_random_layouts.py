"""Whatever the layout and whatever lies beside it, a reading is the truth or a refusal."""

import json
import random

import jaxgan
from jaxgan.errors import UserError
from tests.data.conventions.downloads import CLASSES, HELD_OUT, TRAIN, right
from tests.data.conventions.test_downloads import trained_and_held_out
from tests.data.samples import png, write_files

EVERY, TRUTH = range(18), [right(), right(HELD_OUT)]
SPLITS = [("train", "val"), ("Training", "Testing"), ("trainval", "test"), ("train", "valid")]


def sheet(rng, header, rows):
    """A table's suffix and content, in any of the forms in which one is saved."""
    rows, form = rng.sample(rows, len(rows)), rng.choice([",", ";", "\t", "jsonl"])
    if form == "jsonl":
        return "jsonl", "".join(
            f"{json.dumps(dict(zip(header, x, strict=True)))}\n" for x in rows
        ).encode()
    text = "".join(form.join(map(str, row)) + rng.choice(["\n", "\r\n"]) for row in [header, *rows])
    return "csv", text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


def layout(rng):
    """The files of a set whose truth is TRUTH."""
    words, stem = rng.choice(SPLITS), rng.choice(["p{}", "IMG_{:04}", "shot {}"])
    split_in, label_in = (
        rng.choice(["folders", "lists", "column"]),
        rng.choice(["folders", "table"]),
    )
    split, label = {n: words[n in HELD_OUT] for n in EVERY}, right(EVERY)
    wrapper = rng.choice(["", "images/", "data/images/"])
    paths = {
        n: wrapper
        + f"{split[n]}/" * (split_in == "folders")
        + f"{label[n]}/" * (label_in == "folders")
        + stem.format(n)
        + ".jpg"
        for n in EVERY
    }
    files = {path: png(n) for n, path in paths.items()}
    ids = rng.choice(
        [paths, {n: stem.format(n) for n in EVERY}, {n: f"{stem.format(n)}.jpg" for n in EVERY}]
    )

    def add(name, columns, numbers=EVERY):
        header = [rng.choice(["id", "file_name", "Image"]), *columns]
        rows = [[ids[n], *(each[n] for each in columns.values())] for n in numbers]
        suffix, content = sheet(rng, header, rows)
        files[f"{name}.{suffix}"] = content

    labels = (
        {rng.choice(["label", "Class", "species", "kind"]): label} if label_in == "table" else {}
    )
    if split_in == "column":
        flags = {n: int(n in HELD_OUT) for n in EVERY}
        column = rng.choice(
            [{"split": split}, {"set": split}, {"is_valid": flags}, {"split": flags}]
        )
        add(rng.choice(["data", "labels"]), labels | column)
    elif split_in == "lists":
        together = rng.random() < 0.5
        for word, numbers in zip(words, (TRAIN, HELD_OUT), strict=True):
            if together and labels:
                add(word, labels, numbers)
            else:
                name = rng.choice(["{}.txt", "{}_list.txt", "meta/{}.txt"]).format(word)
                files[name] = "".join(f"{ids[n]}\n" for n in numbers).encode()
        if labels and not together:
            add("labels", labels)
    elif labels:
        add(rng.choice(["labels", "annotations", "index"]), labels)

    def companions(ending, content):
        files.update({paths[n][:-4] + ending: content(n) for n in EVERY})

    def put(name, text):
        files[name] = text.encode()

    some, wrong = rng.sample(EVERY, rng.randint(2, 18)), {n: rng.choice(CLASSES) for n in EVERY}
    strays = [
        lambda: add("photographers", {"author": {n: "AB"[n % 2] for n in EVERY}}, some),
        lambda: add(
            "boxes", {"x": {n: n % 4 for n in EVERY}, "width": dict.fromkeys(EVERY, 8)}, some
        ),
        lambda: add(rng.choice(["results", "test_results", "oof"]), {"label": wrong}, some),
        lambda: add("sample_submission", {"label": dict.fromkeys(EVERY, "daisy")}, HELD_OUT),
        lambda: put(rng.choice(["bad.txt", "train_bad.txt"]), "".join(f"{ids[n]}\n" for n in some)),
        lambda: put(rng.choice(["README.md", "LICENSE.txt"]), " ".join(paths.values())),
        lambda: put("log.csv", "epoch,loss\n" + "".join(f"{n},0.{n}\n" for n in EVERY)),
        lambda: companions(".txt", lambda n: b"0 0.5 0.5 0.2 0.2"),
        lambda: companions(rng.choice(["_mask.png", ".png", "-depth.png"]), lambda n: png(100 + n)),
        lambda: files.update({f"{wrapper}Examples/{name}.jpg": png(200) for name in CLASSES}),
    ]
    for stray in rng.sample(strays, rng.choice([0, 0, 1, 1, 2, 3])):
        stray()
    return files


def test_every_reading_is_the_truth_or_a_refusal(tmp_path):
    read = 0
    for seed in range(400):
        folder = write_files(tmp_path / str(seed), files := layout(random.Random(seed)))
        try:
            found = trained_and_held_out(folder)
        except UserError as refusal:
            assert "--table" in str(refusal), (seed, sorted(files))
            continue
        assert found == TRUTH, (seed, sorted(files))
        read += 1
        jaxgan.inspect(folder, table=(table := f"{folder}.csv"), quiet=True)
        assert trained_and_held_out(folder, labels_file=table) == TRUTH, seed
    assert 150 < read < 350  # Refusing everything would be no achievement.
