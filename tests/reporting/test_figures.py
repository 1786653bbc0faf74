import csv
import io
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from PIL import Image
from playwright.sync_api import expect

from gaitbench import api
from tests.evaluation.workspaces import create_workspace, make_benchmark, make_experiment, save_experiment_results
from tests.support import invoke_cli

pytestmark = pytest.mark.usefixtures("without_mlflow")
PEOPLE = ("=1+1", "$x^$", *(f"person {index}" for index in range(98)))


def read_csv(path):
    return list(csv.DictReader(io.StringIO(Path(path).read_text())))


def test_figures_have_column_width_and_their_numbers():
    workspace, benchmark = create_workspace(), make_benchmark(people=PEOPLE, dataset="../lab", simulated=True)
    for label, margin in (("a/b", [-20] * 2 + [20] * 98), ("A b", 1)):
        save_experiment_results(workspace, make_experiment(benchmark=benchmark, label=label), margin=margin)
    assert invoke_cli("report", "--figures", "figures", "--format", "svg").exit_code == 0
    [directory] = Path("figures").iterdir()
    paths = list(directory.glob("*.svg"))
    assert len(paths) == 3 + 2 * 3 and (directory / "methods.txt").read_text().startswith("We evaluated a/b and A b")
    for path in paths:
        root = ElementTree.parse(path).getroot()
        assert root.get("width") == f"{3.5 * 72:g}pt" and "simulated" in root.itertext()
        assert read_csv(path.with_suffix(".csv"))

    rows, records = api.leaderboard(), read_csv(directory / "accuracy-with-intervals.csv")
    for name in ("recording_balanced_accuracy", "clip_balanced_accuracy_low"):
        assert [float(record[name]) for record in records] == rows[name].to_list()
    counts = pl.read_parquet(rows["predictions"][0]).group_by("person", "predicted").len()
    expected_counts = {tuple(str(value).replace("=", "'=") for value in row) for row in counts.rows()}
    records = read_csv(directory / "confusion-a-b.csv")
    assert {(record["person"], record["predicted"], record["clips"]) for record in records} == expected_counts
    names = set(PEOPLE) & set(ElementTree.parse(directory / "confusion-a-b.svg").getroot().itertext())
    assert set(PEOPLE[:2]) <= names and len(names) == 12  # Only the most confused people are named.


def test_pdf_embeds_truetype_fonts_and_png_has_600_dpi():
    save_experiment_results(create_workspace(), make_experiment())
    api.report(figures="figures")
    api.report(figures="figures", figure_format="png")
    [directory] = Path("figures").iterdir()
    content = (directory / "confusion-tcn.pdf").read_bytes()
    assert b"/FontFile2" in content and b"/Type3" not in content
    assert Image.open(directory / "confusion-tcn.png").width == 2100


def test_report_saves_plots_from_disk_and_needs_no_links_in_a_sandbox(page):
    workspace = create_workspace()
    save_experiment_results(workspace, make_experiment(), margin=20)
    save_experiment_results(workspace, make_experiment("dsda"))
    report_path = api.report()
    page.goto(report_path.as_uri())
    page.locator("nav").get_by_text("dsda in detail").click()
    for suffix, expected_start in (("svg", "<?xml"), ("csv", "person,predicted,clips")):
        with page.expect_download() as download:
            page.locator(f"a[download='confusion-dsda.{suffix}']").click()
        assert download.value.path().read_text().startswith(expected_start)

    page.set_content('<iframe sandbox="allow-scripts" width="1000" height="800"></iframe>')
    page.locator("iframe").evaluate("(frame, html) => { frame.srcdoc = html }", report_path.read_text())
    frame = page.frame_locator("iframe")
    expect(frame.get_by_text("download this file")).to_be_visible()
    expect(frame.locator("#summary")).to_contain_text("tcn is first")
    frame.locator("summary", has_text="dsda in detail").click()
    expect(frame.get_by_alt_text("Confusion, dsda")).to_be_visible()
    expect(frame.locator("a[download]:visible")).to_have_count(0)
