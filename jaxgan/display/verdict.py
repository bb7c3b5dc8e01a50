"""What a score means, in plain words."""

from collections.abc import Mapping
from typing import Any

_BASELINES = {
    "real": "real pictures score",
    "noise": "noise scores",
    "inputs": "the untouched inputs score",
    "bicubic": "bicubic enlargement scores",
    "commonest": "always guessing the commonest class scores",
    "chance": "guessing at random scores",
}


def in_words(scores: Mapping[str, Any], goal: str, higher_is_better: bool) -> str:
    """`scores` holds the goal, and any baselines under its name with `_of_` and theirs."""
    subject = f"Step {scores['step']:,} scores" if "step" in scores else "These pictures score"
    better = "higher" if higher_is_better else "lower"
    sentences = [f"{subject} {scores[goal]:.4g} by {goal}, where {better} is better."]
    known = {words: scores.get(f"{goal}_of_{name}") for name, words in _BASELINES.items()}
    if others := [f"{words} {value:.4g}" for words, value in known.items() if value is not None]:
        sentences.append(f"For comparison, {' and '.join(others)}.")
    if alarm := scores.get("eval/alarm"):
        sentences.append(alarm)
    elif "eval/copied" in scores:
        sentences.append(
            f"It does not copy: {scores['eval/copied']:.0%} of the pictures are near copies of "
            f"training pictures, against {scores['eval/real_copied']:.0%} of unseen ones."
        )
    return " ".join(sentences)
