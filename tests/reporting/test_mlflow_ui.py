"""MLflow's UI in Chromium, on a small laptop's screen and a workspace with three rankings."""

import re
import subprocess
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from playwright.sync_api import expect

from gaitbench import api
from tests import support
from tests.evaluation.workspaces import PEOPLE, create_workspace, make_benchmark, save_ranking

MODELS = ["gaitnet", "resnet18-imagenet", "vgg16"]
DATASET = f"[x](y) @lab :smile: '{support.SPECIAL_CHARACTERS}"
TIMEOUT_MS = 60_000
FIND_CLIPPED_CELLS = """() => {
    const table = document.querySelector('.ag-root').getBoundingClientRect();
    const cells = document.querySelectorAll('.ag-cell[col-id^=tags], .ag-cell[col-id*=Name] a');
    return [...cells].filter(cell => {
        const box = cell.getBoundingClientRect();
        return cell.scrollWidth > cell.clientWidth || box.right > table.right || box.bottom > table.bottom;
    }).map(cell => cell.innerText);
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("ui") / "workspace")
    many_people = tuple(f"p{index}" for index in range(100))
    save_ranking(workspace, make_benchmark(people=PEOPLE[:5], dataset=DATASET), MODELS[::-2])
    save_ranking(workspace, make_benchmark(protocol="shuffled-clips", leaky=True), MODELS[1:])
    benchmark, settings = make_benchmark(people=many_people, simulated=True), {"vgg16": {"width": 0.25}}
    save_ranking(workspace, benchmark, MODELS, stopped_count=3, settings_by_model=settings)
    port = support.find_free_port()
    command = [*support.COMMAND, "ui", f"--port={port}", f"--workspace={workspace.root}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            urls_by_title, title = {}, None
            for line in map(str.strip, process.stderr):
                if line.startswith("http://"):
                    urls_by_title[title] = line
                if len(urls_by_title) == 3:
                    break
                title = line
            yield SimpleNamespace(root=workspace.root, address=f"http://127.0.0.1:{port}/", urls_by_title=urls_by_title)
        finally:
            process.terminate()
    assert not support.is_listening(port)


@pytest.fixture
def page(page):
    page.set_viewport_size({"width": 1366, "height": 768})
    page.set_default_timeout(TIMEOUT_MS)
    expect.set_options(timeout=TIMEOUT_MS)
    return page


def read_column(page, column_id):
    cells = page.locator(f'.ag-cell[col-id="{column_id}"]').all()
    cells.sort(key=lambda cell: cell.bounding_box()["y"])
    return [cell.inner_text().rpartition("\n")[2] for cell in cells]  # A run's name follows its hidden colour code.


def follow_link(page, name, address):
    """MLflow opens the links of a description in a new tab, which would load the whole application again."""
    page.goto(address + page.get_by_role("link", name=name).first.get_attribute("href"))


def test_each_view_shows_its_ranking_as_the_terminal_and_the_report_do(server, page):
    assert [re.search(r"(\d+) people", title)[1] for title in server.urls_by_title] == ["100", "7", "5"]
    terminal_text = support.invoke_cli("leaderboard", "--workspace", server.root).stdout
    frame, shown_cells = api.leaderboard(server.root), {}
    for title, url in server.urls_by_title.items():
        page.goto("about:blank")
        page.goto(url)
        rows = frame.filter(title=title)
        expect(page.locator('.ag-cell[col-id="tags.`recording`"]')).to_have_count(len(rows))
        names = ["rank", "recording", "clip", "tied"]
        ranks, *columns = (read_column(page, f"tags.`{name}`") for name in names)
        cells = list(zip(ranks, read_column(page, "attributes.`Run Name`"), *columns, strict=True))
        assert [row[1] for row in cells] == rows["label"].to_list()
        assert [row[2][:5] for row in cells] == [f"{value:.3f}" for value in rows["recording_balanced_accuracy"]]
        terminal_lines = terminal_text.partition(title)[2].splitlines()[3 : 3 + len(rows)]
        assert [tuple(re.split(" {2,}", line)[:5]) for line in terminal_lines] == cells
        assert set(read_column(page, "tags.`chance`")) == {f"{rows['chance'][0]:.3f}"}
        marks = read_column(page, "tags.`marks`")
        assert ("LEAKY" in marks) == rows["leaky"][0] and ("simulated, reduced width" in marks) == rows["simulated"][0]
        page.wait_for_function(f"({FIND_CLIPPED_CELLS})().length === 0")
        shown_cells[title] = cells

    page.goto(api.report(server.root).as_uri())
    for title, cells in shown_cells.items():
        table = page.locator("h2").filter(has_text=title).locator("+ details table")
        report_rows = [text.replace("†", "").split("\t") for text in table.locator("tr").all_inner_texts()[1:]]
        assert [(*row[:4], row[5]) for row in report_rows] == cells


def test_links_lead_from_the_bare_address_to_a_winning_trial(server, page):
    page.goto(server.address)
    page.get_by_role("link", name="leaderboard").first.click()
    for title in server.urls_by_title:
        expect(page.locator("a[href*=viewStateShareKey]").filter(has_text=title)).to_have_text([title])
    page.get_by_role("button", name="Views").click()
    expect(page.get_by_role("menu").get_by_text("people, ")).to_have_count(3)
    page.get_by_role("menu").get_by_text("100 people").click()
    expect(page.locator('.ag-cell[col-id="tags.`rank`"]')).to_have_count(3)
    page.get_by_role("link", name="gaitnet").click()
    expect(page.get_by_role("listitem").filter(has_text=re.compile(r"p\d+ as p\d+: \d+ of 12 clips"))).to_have_count(5)
    page.get_by_text("Show more").click()
    expect(page.get_by_text("Settings of fold 1: layers: 5, window_size: 128")).to_be_visible()
    row_url = page.url

    follow_link(page, "Curves of the winning trial", server.address)
    expect(page.get_by_role("heading", name="gaitnet trial 3")).to_be_visible()
    expect(page.locator(".scatterlayer .js-line").first).to_be_attached()

    page.goto(row_url)
    follow_link(page, "Confusion matrix", server.address)
    page.wait_for_function("[...document.images].some(image => image.naturalWidth > 1000)")

    page.goto(row_url)
    follow_link(page, "All trials", server.address)
    expect(page.locator('.ag-cell[col-id="params.`layers`"]')).to_have_count(4)
    assert read_column(page, "tags.`status`") == ["completed", "stopped", "stopped", "stopped"]

    page.goto(row_url)
    follow_link(page, "Accuracy by setting", server.address)
    expect(page.locator(".js-plotly-plot").filter(has_text="window_size").locator(".point")).to_have_count(4)


def test_server_refuses_another_host_name(server):
    request = Request(server.address, headers={"Host": "other.invalid"})
    with pytest.raises(HTTPError, match="403"):
        build_opener(ProxyHandler({})).open(request)
