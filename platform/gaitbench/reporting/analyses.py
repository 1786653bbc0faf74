"""An analysis is one set of numbers with its table and its plot: a breakdown, a sweep, an ablation or a curve."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaitbench.errors import UserError
from gaitbench.evaluation.accuracy import CLIP_ACCURACY, RECORDING_ACCURACY
from gaitbench.file_io import write_bytes
from gaitbench.reporting.markup import Table, render_csv, render_latex, render_markdown

if TYPE_CHECKING:
    from gaitbench.reporting.figures import Plot

COLUMN_WIDTH_INCHES = 3.5
INTERVAL_LEGEND = (
    "Accuracies are balanced: every person has the same weight. Their 95% intervals are for other people from the same"
    " population."
)
Record = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Analysis:
    name: str
    """What it shows, such as "Accuracy by gait"."""
    subject: str
    """What it was measured on, such as a ranking's title."""
    records: Sequence[Record]
    """The numbers, as the rows of a CSV file."""
    cells: Sequence[Mapping[str, str]]
    """The table's rows, by heading. An analysis without any has only a plot."""
    note: str = ""
    plot: Plot | None = None
    """Draws on a figure whose width is set, and sets its height."""

    @property
    def table(self) -> Table:
        rows = [list(row.values()) for row in self.cells]
        columns = enumerate(zip(*rows, strict=True))
        return Table(
            title=f"{self.name}: {self.subject}",
            subtitle=self.note,
            headings=list(self.cells[0]),
            cells=rows,
            text_column_indices=[index for index, column in columns if any(cell[:1].isalpha() for cell in column)],
        )


def format_rate(record: Record, field: str) -> str:
    """Return the value of `field` in `record`, with the interval that its _low and _high fields give."""
    return f"{record[field]:.3f} ({record[f'{field}_low']:.2f}-{record[f'{field}_high']:.2f})"


def format_accuracy_cells(record: Record) -> dict[str, str]:
    """Return the cells of the two accuracies in `record`."""
    return {"Recording": format_rate(record, RECORDING_ACCURACY), "Clip": format_rate(record, CLIP_ACCURACY)}


def list_tables(analyses: Sequence[Analysis]) -> list[Table]:
    """Return the table of each of `analyses` that has one."""
    return [analysis.table for analysis in analyses if analysis.cells]


def list_records(analyses: Sequence[Analysis]) -> list[dict[str, Any]]:
    """Return the records of all `analyses`, each with the fields of all. A field that does not apply is None."""
    records = [record for analysis in analyses for record in analysis.records]
    empty_record = dict.fromkeys(field for record in records for field in record)
    return [empty_record | dict(record) for record in records]


def format_analyses(analyses: Sequence[Analysis], output_format: str) -> str:
    """Return the tables of `analyses` as `markdown` or `latex`, or their records as `csv` or `json`."""
    match output_format:
        case "markdown":
            return render_markdown(list_tables(analyses), INTERVAL_LEGEND)
        case "latex":
            return render_latex(list_tables(analyses), INTERVAL_LEGEND)
        case "csv":
            return render_csv(list_records(analyses))
    return json.dumps(list_records(analyses), indent=1)


def prepare_figure_paths(stems: Sequence[str], directory: str | Path, file_format: str) -> dict[str, Path]:
    """Return the path in `directory` for each of `stems`, or raise `UserError` if one must not be written."""
    from gaitbench.reporting.figures import PLOT_SUFFIXES, validate_output_path  # It imports Matplotlib.

    path, suffix = Path(directory).expanduser(), f".{file_format}"
    if suffix not in PLOT_SUFFIXES:
        raise UserError(f"There is no --figure-format {file_format}. Choose from pdf, svg, png.")
    if path.exists() and not path.is_dir():
        raise UserError(f"--figures {directory} is a file. Name a directory.")
    return {stem: validate_output_path(path / (stem + suffix), (suffix,)) for stem in stems}


def save_figure(analysis: Analysis, path: Path, title: str = "") -> None:
    """Write the plot of `analysis` to `path` at a journal's column width, and its records beside it as CSV."""
    from gaitbench.reporting.charts import PAPER_STYLE
    from gaitbench.reporting.figures import render_plot

    def plot(figure: Any) -> None:
        assert analysis.plot
        figure.set_figwidth(COLUMN_WIDTH_INCHES)
        analysis.plot(figure)
        if title:
            figure.suptitle(title, fontsize="medium")

    write_bytes(path, render_plot(plot, path.suffix[1:], PAPER_STYLE))
    write_bytes(path.with_suffix(".csv"), f"{render_csv(analysis.records)}\n".encode())
