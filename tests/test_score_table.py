from jaxgan.display.score_table import as_text


def test_104_classes_have_a_line_each_with_the_worst_beside_the_totals():
    classes = [
        {"name": f"flower {n}", "examples": n, "precision": 0.5, "recall": 1.0, "f1": n / 104}
        for n in range(104)
    ]
    results = {"eval/macro_f1": 0.123456, "eval/classes": classes, "eval/split": ""}
    lines = as_text(results | {"method": {"weights": "a", "sizes": [1, 2]}}).splitlines()
    assert lines[0].split() == ["examples", "precision", "recall", "f1", "class"]
    assert lines[103].split() == ["1", "0.500", "1.000", "0.010", "flower", "1"]
    assert lines[104] == "These classes have no examples here: flower 0."
    assert [line.split(maxsplit=1) for line in lines[106:]] == [
        ["eval/macro_f1", "0.12346"],
        ["method/weights", "a"],
        ["method/sizes", "1, 2"],
    ]
