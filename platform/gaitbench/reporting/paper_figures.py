"""Writes the report's charts as files for a paper."""

from collections.abc import Sequence
from pathlib import Path

from gaitbench.errors import UserError
from gaitbench.file_io import write_bytes
from gaitbench.progress import Progress
from gaitbench.reporting.charts import Chart, render_chart
from gaitbench.reporting.figures import validate_output_path
from gaitbench.reporting.markup import build_file_stem, render_csv
from gaitbench.reporting.methods import write_methods_paragraph
from gaitbench.reporting.report_content import Chapter
from gaitbench.store.keys import BenchmarkKey

METHODS_FILE = "methods.txt"


def _build_directory_name(benchmark: BenchmarkKey) -> str:
    """The ID keeps two rankings with one title apart, and keeps the files out of any directory of recordings."""
    return f"{build_file_stem(benchmark.title)}-{benchmark.id[:8]}"


def _assign_paths(charts: Sequence[Chart], directory: Path) -> dict[Path, Chart]:
    """Return each chart by its path without a suffix. Names that differ only in case or punctuation get a number."""
    charts_by_path: dict[Path, Chart] = {}
    for chart in charts:
        path = first_path = directory / _build_directory_name(chart.benchmark) / build_file_stem(chart.name)
        number = 1
        while path in charts_by_path:
            number += 1
            path = first_path.with_name(f"{first_path.name}-{number}")
        charts_by_path[path] = chart
    return charts_by_path


def export_figures(chapters: Sequence[Chapter], directory: Path, file_format: str, progress: Progress) -> None:
    """Write a subdirectory of `directory` per ranking, with its methods, and each chart in `file_format` and as CSV."""
    if directory.exists() and not directory.is_dir():
        raise UserError(f"--figures {directory} is a file. Name a directory.")
    charts_by_path = _assign_paths([chart for chapter in chapters for chart in chapter.charts], directory)
    suffix = f".{file_format}"
    for path in charts_by_path:
        validate_output_path(path.with_suffix(suffix), (suffix,))
    for number, (path, chart) in enumerate(charts_by_path.items(), 1):
        write_bytes(path.with_suffix(suffix), render_chart(chart, file_format, for_paper=True))
        write_bytes(path.with_suffix(".csv"), f"{render_csv(chart.records)}\n".encode())
        progress.update("Figures", number, len(charts_by_path), f"{number} of {len(charts_by_path)}")
    for chapter in chapters:
        if chapter.ranking:
            path = directory / _build_directory_name(chapter.ranking[0].benchmark) / METHODS_FILE
            write_bytes(path, f"{write_methods_paragraph(chapter.ranking)}\n".encode())
    progress.note(f"Wrote {len(charts_by_path)} figures to {directory}.")
