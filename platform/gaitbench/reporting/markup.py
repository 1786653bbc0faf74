"""Renders tables as CSV, Markdown and LaTeX. Every cell is escaped, since it may hold a name that a user chose."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

TIE_MARKER = "†"
MAX_SINGLE_COLUMN_HEADINGS = 4
"""A LaTeX table with more headings spans both columns of a page."""
MAX_FILE_STEM_LENGTH = 100
HTML_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        TIE_MARKER: r"\textsuperscript{\dag}",
    }
)


@dataclass(frozen=True, kw_only=True)
class Table:
    title: str
    subtitle: str = ""
    headings: list[str]
    cells: list[list[str]]
    """[rows, columns]"""
    text_column_indices: Sequence[int] | None = None
    """LaTeX aligns these columns left, and the others right. The default is the second and the last."""
    best_row_index: int | None = None
    tied_row_indices: Sequence[int] = ()
    """The rows that do not differ significantly from the best."""
    footnotes: Sequence[str] = ()

    @property
    def marker_legend(self) -> str:
        sentences = [] if self.best_row_index is None else ["Bold: the best row."]
        if self.tied_row_indices:
            sentences.append(f"{TIE_MARKER} Tied with the best row, by a paired test over recordings (Holm, 5%).")
        return " ".join(sentences)

    @property
    def marked_cells(self) -> list[list[str]]:
        """`cells`, with `TIE_MARKER` after the first text cell of each tied row."""
        cells = list(map(list, self.cells))
        for row_index in self.tied_row_indices:
            cells[row_index][min(self.text_column_indices or [0])] += TIE_MARKER
        return cells


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def build_file_stem(text: str) -> str:
    """Reduce `text` to lower-case ASCII letters, digits and hyphens, which every shell and LaTeX accept."""
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:MAX_FILE_STEM_LENGTH]


def _encode_csv_cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    is_formula = isinstance(value, str) and re.match(r"\s*[=+\-@]", value)  # A spreadsheet would evaluate it.
    return f"'{value}" if is_formula else value


def render_csv(records: Sequence[Mapping[str, Any]]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(records[0] if records else ())
    writer.writerows(map(_encode_csv_cell, record.values()) for record in records)
    return buffer.getvalue().rstrip("\n")


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]|$~#]", r"\\\g<0>", collapse_whitespace(text)).translate(HTML_ESCAPES)


def _format_rows(table: Table, escape: Callable[[str], str], bold_template: str) -> list[list[str]]:
    """Return the escaped cells, with the best row's inside `bold_template`."""
    rows = [list(map(escape, row)) for row in table.marked_cells]
    if table.best_row_index is not None:
        rows[table.best_row_index] = [cell and bold_template.format(cell) for cell in rows[table.best_row_index]]
    return rows


def _join_sentences(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def render_markdown(tables: Sequence[Table], legend: str) -> str:
    blocks = []
    for table in tables:
        header = [list(map(_escape_markdown, table.headings)), ["---"] * len(table.headings)]
        rows = header + _format_rows(table, _escape_markdown, "**{}**")
        blocks += [
            f"### {_escape_markdown(table.title)}",
            _escape_markdown(table.subtitle),
            "\n".join(f"| {' | '.join(row)} |" for row in rows),
            _escape_markdown(_join_sentences(table.marker_legend, *table.footnotes)),
        ]
    return "\n\n".join(filter(None, [*blocks, legend]))


def _escape_latex(text: str) -> str:
    return collapse_whitespace(text).translate(LATEX_ESCAPES)


def _join_latex_cells(cells: Iterable[str]) -> str:
    line = " & ".join(cells) + r" \\"
    return "{}" + line if line.startswith(("[", "*")) else line  # Either would be an argument of the preceding \\.


def render_latex(tables: Sequence[Table], legend: str) -> str:
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for table in tables:
        column_count = len(table.headings)
        text_indices = (1, column_count - 1) if table.text_column_indices is None else table.text_column_indices
        alignment = "".join("l" if index in text_indices else "r" for index in range(column_count))
        environment = "table*" if column_count > MAX_SINGLE_COLUMN_HEADINGS else "table"
        caption = _join_sentences(f"{table.title}.", table.subtitle, legend, table.marker_legend, *table.footnotes)
        lines += [
            rf"\begin{{{environment}}}",
            r"\centering",
            rf"\caption{{{_escape_latex(caption)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{" + rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            _join_latex_cells(map(_escape_latex, table.headings)),
            r"\midrule",
            *map(_join_latex_cells, _format_rows(table, _escape_latex, r"\textbf{{{}}}")),
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\end{{{environment}}}",
        ]
    return "\n".join(lines)
