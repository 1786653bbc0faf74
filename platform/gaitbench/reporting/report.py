"""Renders the report's chapters as one self-contained HTML file."""

import base64
from collections.abc import Sequence
from itertools import count

import jinja2

from gaitbench.progress import Progress
from gaitbench.reporting.charts import Chart, render_chart
from gaitbench.reporting.markup import build_file_stem, render_csv
from gaitbench.reporting.report_content import Chapter


def _build_data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def render_report(chapters: Sequence[Chapter], progress: Progress) -> str:
    chart_count, chart_numbers = sum(len(chapter.charts) for chapter in chapters), count(1)

    def render_svg_uri(chart: Chart) -> str:
        number = next(chart_numbers)
        progress.update("Plots", number, chart_count, f"{number} of {chart_count}")
        return _build_data_uri("image/svg+xml", render_chart(chart, "svg"))

    templates = jinja2.Environment(loader=jinja2.PackageLoader("gaitbench.reporting", "."), autoescape=True)
    return templates.get_template("report.html").render(
        chapters=chapters,
        render_svg_uri=render_svg_uri,
        render_csv_uri=lambda chart: _build_data_uri("text/csv", render_csv(chart.records).encode()),
        build_file_stem=build_file_stem,
    )
