"""The HTML with which a model or a result shows itself in a notebook."""

import base64
import html
from collections.abc import Mapping, Sequence

MOST_IMAGES = 256
_MOST_CLASSES = 20


def card(
    title: str,
    class_names: Sequence[str],
    pictures: Mapping[str, bytes],  # PNG files.
    texts: Mapping[str, str],
) -> str:
    parts = [f"<p><b>{html.escape(title)}</b></p>"]
    if class_names:
        more = ", ..." if len(class_names) > _MOST_CLASSES else ""
        listed = ", ".join(class_names[:_MOST_CLASSES]) + more
        parts.append(f"<p>{len(class_names):,} classes: {html.escape(listed)}</p>")
    for name, picture in pictures.items():
        content = base64.b64encode(picture).decode()
        parts.append(f'<img alt="{html.escape(name)}" src="data:image/png;base64,{content}">')
    parts += [f"<pre>{html.escape(text)}</pre>" for text in texts.values()]
    # The classes keep MathJax from reading dollar signs in a user's text as formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
