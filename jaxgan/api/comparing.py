"""`jaxgan.compare`: what runs were trained on, how, and how it went. It reads only workdirs."""

import json
import os
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from etils import epath

from jaxgan.api.call import public_call
from jaxgan.errors import UserError
from jaxgan.io import files, inputs, outputs
from jaxgan.settings import loading
from jaxgan.training.workdir import best, choosing, starts
from jaxgan.training.workdir.jsonl import JsonlWriter, Row
from jaxgan.training.workdir.manifest import read_model_manifest

Entry = dict[str, Any]


def compare(
    runs: Iterable[epath.PathLike] | epath.PathLike,
    *,
    out: epath.PathLike = "",
    overwrite: bool = False,
    quiet: bool = False,
) -> list[Entry]:
    """A dict for each workdir or export. It needs neither the data nor the run's own code.

    `out` is a .png file for the runs' curves.
    """
    folders = [
        files.absolute(run) for run in ([runs] if isinstance(runs, str | os.PathLike) else runs)
    ]
    if not folders:
        raise UserError("Name at least one run.")
    if out and not os.fspath(out).lower().endswith(".png"):
        raise UserError(f"--out is {out}, but the curves must go to a .png file.")
    with public_call(quiet):
        histories = {folder: JsonlWriter(folder).rows() for folder in folders}
        entries = [_entry(folder, rows) for folder, rows in histories.items()]
        _add_differences(entries)
        _add_seeds(entries)
        if out:
            configs = (read_model_manifest(folder).config for folder in histories)
            outputs.check_file(out, [x for c in configs for x in inputs.of_config(c)], overwrite)
            outputs.write_file(out, _curves(entries, list(histories.values())))
    return entries


def _entry(folder: epath.Path, rows: Sequence[Row]) -> Entry:
    manifest = read_model_manifest(folder)
    saved = choosing.judged_checkpoints(folder)
    bests = [_score(folder, record) for record in best.by_method(best.read_records(folder))]
    step = max(saved, default=manifest.step or 0)
    reached = (row for row in rows if row["step"] <= step)
    return {
        "workdir": str(folder),
        "kind": manifest.kind,
        "task": manifest.config.task,
        "recipe": manifest.recipe or None,
        "step": step,
        "hours": saved[step].get("seconds", 0) / 3600 if saved else 0,
        "best": next(iter(bests), None),
        "other_bests": bests[1:],
        "last": {k: v for row in reached for k, v in row.items() if isinstance(v, float)},
        "checkpoints": list(saved),
        "alarms": [
            {"step": n, "alarm": each["alarm"]} for n, each in saved.items() if each["alarm"]
        ],
        "data": manifest.facts,
        "config": json.loads(json.dumps(loading.flatten(manifest.config))),
        "code": {key: part["digest"] for key, part in manifest.code.items()},
        "starts": starts.read(folder),
    }


def _score(folder: epath.Path, record: best.Record) -> Entry:
    where = {"path": str(folder / record.folder), "method": record.method_id}
    return {"step": record.step, "metric": record.metric, "score": record.score, **where}


def _settings(entry: Entry) -> dict[str, Any]:
    """All that tells one run from another. The data counts by its content too."""
    code = {f"code of {key}": digest for key, digest in entry["code"].items()}
    return entry["config"] | {"data's fingerprint": entry["data"].get("fingerprint")} | code


def _add_differences(entries: Sequence[Entry]) -> None:
    every = [_settings(entry) for entry in entries]
    keys = dict.fromkeys(key for settings in every for key in settings)
    differing = [key for key in keys if any(each.get(key) != every[0].get(key) for each in every)]
    for entry, settings in zip(entries, every, strict=True):
        entry["differences"] = {key: settings.get(key) for key in differing}


def _add_seeds(entries: Sequence[Entry]) -> None:
    """Runs are averaged if they differ in the seed alone, and were scored by one method."""

    def group(entry: Entry) -> object:
        others = {key: x for key, x in entry["differences"].items() if key != "seed"}
        return entry["best"] and (others, entry["step"], entry["best"]["method"])

    for entry in entries:
        alike = (each for each in entries if entry["best"] and group(each) == group(entry))
        scores = {each["config"]["seed"]: each["best"]["score"] for each in alike}
        entry["over_seeds"] = None
        if len(scores) > 1:
            mean, deviation = statistics.fmean(scores.values()), statistics.stdev(scores.values())
            entry["over_seeds"] = {"seeds": list(scores), "mean": mean, "deviation": deviation}


def _curves(entries: Sequence[Entry], histories: Sequence[Sequence[Row]]) -> bytes:
    from jaxgan.api import curves

    keys = [key for entry in entries for key in entry["last"] if key.startswith("loss")]
    losses = ["loss*"] if keys and len(entries) == 1 else keys[:2] or ["steps_per_second"]
    scores = [entry["best"]["metric"] for entry in entries if entry["best"]]
    rows = dict(zip(short_names(entries), histories, strict=True))
    return curves.draw(rows, list(dict.fromkeys([*losses, *scores])))._repr_png_()


def short_names(entries: Sequence[Entry]) -> list[str]:
    """The workdirs' paths, less the folders that all of them share."""
    folders = [entry["workdir"] for entry in entries]
    shared = os.path.commonprefix(folders).rfind("/") + 1  # noqa: RUF071 (commonpath breaks gs://.)
    return [folder[shared:] for folder in folders]
