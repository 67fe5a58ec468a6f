"""Format models and results as HTML, for Jupyter."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

MAX_CELL_LENGTH = 200


def _format_value(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"array of {' x '.join(map(str, value.shape))}"
    match getattr(value, "shape", None):
        case (row_count, column_count):  # a sparse matrix or a DataFrame
            return f"{type(value).__name__} of {row_count} x {column_count}"
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {_format_nested(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_format_nested, value[:MAX_CELL_LENGTH]))
    return str(value)


def _format_nested(value: object) -> str:
    text = _format_value(value)
    return f"({text})" if isinstance(value, Mapping | list) else text


def format_table(caption: str, rows: Iterable[Sequence[object]]) -> str:
    """Format rows as an HTML table, whose first column is in bold. All text is escaped.

    Parameters
    ----------
    caption : str
        The line above the table.
    rows : iterable of sequence
        The cells, row by row.

    Returns
    -------
    str
        The HTML.
    """
    lines = []
    for row in rows:
        texts = [_format_value(cell) for cell in row]
        texts = [t if len(t) <= MAX_CELL_LENGTH else t[:MAX_CELL_LENGTH] + "..." for t in texts]
        cells = [
            f'<{tag} style="text-align: left">{html.escape(text)}</{tag}>'
            for tag, text in zip(["th"] + ["td"] * len(texts), texts, strict=False)
        ]
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return f"<p>{html.escape(caption)}</p><table>{''.join(lines)}</table>"


def format_model(name: str, sections: Mapping[str, Any]) -> str:
    """Format a model as an HTML table, with a row for each entry of each section.

    Parameters
    ----------
    name : str
        The model's name.
    sections : mapping
        The model's content, which need not be valid.

    Returns
    -------
    str
        The HTML.
    """
    rows = []
    for section, content in sections.items():
        entries: list[tuple[object, object]] = [("", content)]
        if isinstance(content, Mapping):
            entries = list(content.items())
        elif isinstance(content, list):
            entries = [("", item) for item in content]
        if section not in ("format", "about"):
            rows += [("" if k else section, *entry) for k, entry in enumerate(entries)]
    return format_table(f"Model {name}. {sections.get('about', '')}".strip(), rows)
