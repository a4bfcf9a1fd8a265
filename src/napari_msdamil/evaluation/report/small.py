"""Tables as the plain HTML that a notebook and Qt both show. Users' text stays text."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape

from napari_msdamil.evaluation.report.tables import ReportTable


def small_page(tables: Iterable[ReportTable], notes: Iterable[str] = (), picture: bytes = b"") -> str:
    """`picture` is a PNG. The classes keep a notebook from reading $…$ as a formula."""
    parts = [f"<p>{'<br>'.join(map(escape, notes))}</p>", *map(_titled, tables)]
    parts += [f'<img src="data:image/png;base64,{b64encode(picture).decode()}" alt="Plots">'] * bool(picture)
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def html_table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> str:
    lines = [_row("th", header)] * any(header) + [_row("td", cells) for cells in rows]
    return f"<table>{''.join(lines)}</table>"


def _titled(table: ReportTable) -> str:
    title = f"<b>{escape(table.title)}</b>" + f"<br>{escape(table.note)}" * bool(table.note)
    return f"<p>{title}</p>{html_table(table.rows, table.header)}<br>"


def _row(tag: str, cells: Sequence[str]) -> str:
    style = 'align="left" style="text-align: left; padding-right: 10px"'
    return f"<tr>{''.join(f'<{tag} {style}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
