"""Conditions, sweeps, ablations and archives, on one workspace that is trained in this process."""

import csv
import hashlib
import io
import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from torch import nn

from gaitbench import api
from gaitbench.errors import UserError
from gaitbench.reporting.analyses import save_figure
from gaitbench.reporting.experiment_analyses import analyse_workspace
from gaitbench.store.workspace import Workspace
from tests.evaluation.workspaces import save_experiment_results
from tests.support import RATE_HZ, invoke_cli, make_spectrogram, use_in_process_executor, write_manifest

COAT = "=1+1 <b>&_%$../"
"""A value that a spreadsheet, HTML, LaTeX and a path would each interpret."""
pytestmark = pytest.mark.usefixtures("in_process", "without_mlflow")


class Linear(nn.Module):
    space = {"epochs": 8, "learning_rate": 0.05, "noise": 0.2, "scoring": ["network", "gallery"]}  # noqa: RUF012

    def __init__(self, shape):
        super().__init__()
        self.head = nn.Linear(shape.rows, shape.people)

    def forward(self, clips):
        return self.head(clips.mean(1))


def write_walks(directory):
    """In a coat, each of four people looks like the next one."""
    directory.mkdir()
    rng, rows = np.random.default_rng(0), []
    for person in range(4):
        for index, clothes in enumerate(["none"] * 6 + [COAT] * 3):
            signature = (person + 1) % 4 if clothes == COAT else person
            np.save(directory / f"{person}-{index}.npy", make_spectrogram([signature], rng).T)
            labels = {"file": f"{person}-{index}.npy", "person": f"p{person}", "Clothes": clothes}
            rows.append(labels | {"frame_rate_hz": RATE_HZ, "velocity_step_mps": 0.25})
    write_manifest(directory, rows)


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    root = tmp_path_factory.mktemp("paper")
    write_walks(root / "walks")
    Path(root, "space.yaml").write_text("pca-svm: {features: pixels, kernel: linear, components: 8}")
    options = {"data": root / "walks", "workspace": root / "workspace", "trials": 1, "space": root / "space.yaml"}
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_in_process_executor(monkeypatch)
        monkeypatch.setattr("gaitbench.reporting.mlflow_sync.MlflowSync.sync_workspace", lambda *_, **__: None)
        held_out = api.search(["pca-svm"], hold_out="clothes", **options)
        api.search([Linear], where="clothes=none", clip="1s,2s", **options)
        api.search([Linear], where="clothes=none", clip="2s", train_recordings=[1, 2], **options)
        api.search([Linear], folds=[1, 2], repeats=2, **options)
        ablation = api.ablate(workspace=options["workspace"], trust_code=True)
    archive = api.pack(options["workspace"], root / "archive.zip")
    return SimpleNamespace(options=options, held_out=held_out, ablation=ablation, archive=archive, **options)


def test_held_out_condition_is_not_trained_on(paper):
    [row] = paper.held_out.to_dicts()
    assert (row["held_out"], row["folds"]) == (f"Clothes={COAT}|none in turn", [1, 2])
    assert row["recording_balanced_accuracy"] == 0


def test_one_held_out_value_reuses_its_fold(paper):
    workspace = shutil.copytree(paper.workspace, "copy")
    test_count = len(Workspace.open(workspace).list_test_results())
    rows = api.search("pca-svm", **paper.options | {"workspace": workspace, "hold_out": "clothes=NONE"})
    assert rows["title"].to_list() == ["walks, 4 people, held-out Clothes=none, 3 s clips"]
    assert len(Workspace.open(workspace).list_test_results()) == test_count


def test_breakdown_equals_a_count_of_the_predictions(paper):
    [row] = api.leaderboard(paper.workspace).filter(pl.col("repeats") == 2).to_dicts()
    lines = api.breakdown("clothes", paper.workspace).filter(pl.col("ranking") == row["ranking"])
    assert lines.select("value", "people", "recordings").rows() == [(COAT, 4, 8), ("none", 4, 16)]
    clips = pl.read_parquet(row["predictions"]).with_columns(in_coat=pl.col("recording").str.contains("-[678]"))
    is_correct = pl.col("person") == pl.col("predicted")
    expected = [clips.filter(in_coat=flag).select(is_correct.mean()).item() for flag in (True, False)]
    assert lines["clip_balanced_accuracy"].to_list() == pytest.approx(expected)
    assert lines["recording_balanced_accuracy"][1] > 0.7 > 0.3 > lines["recording_balanced_accuracy"][0]


def test_condition_values_stay_text(paper):
    def print_breakdown(*arguments):
        return invoke_cli("leaderboard", "--workspace", paper.workspace, "--by", *arguments)

    assert r"=1+1 \textless{}b\textgreater{}\&\_\%\$../" in print_breakdown("clothes", "--format", "latex").stdout
    assert "<b>" not in print_breakdown("clothes", "--format", "markdown").stdout
    rows = csv.DictReader(io.StringIO(print_breakdown("clothes", "--format", "csv").stdout))
    assert {row["value"] for row in rows} == {f"'{COAT}", "none"}
    misspelled = print_breakdown("cloths")
    assert misspelled.exit_code == 2 and "no condition 'cloths'. Choose from Clothes." in misspelled.stderr


def test_sweeps_join_the_rankings_that_differ_in_one_option(paper):
    sweeps, rows = api.sweeps(paper.workspace), api.leaderboard(paper.workspace)
    expected = [("clip_s", 1), ("clip_s", 2), *(("train_recordings", count) for count in (1, 2, None))]
    assert sweeps.select("sweep", "value").rows() == expected
    joined = sweeps.join(rows, on=["ranking", "label"])
    assert joined["clip_balanced_accuracy"].to_list() == joined["clip_balanced_accuracy_right"].to_list()
    text = invoke_cli("sweeps", "--workspace", paper.workspace, "--format", "markdown").stdout
    assert "| Per | Model | 1 s | 2 s |" in text and "| Per | Model | 1 | 2 | all |" in text
    with pytest.raises(UserError, match="--train-recordings 5 is more than anybody has: the most is 4"):
        api.search([Linear], where="clothes=none", train_recordings=5, **paper.options)


def test_ablation_refits_the_winner_and_adds_no_row(paper):
    [row] = api.leaderboard(paper.workspace).filter(pl.col("ranking") == paper.ablation["ranking"][0]).to_dicts()
    changes = paper.ablation.select("change", "original").rows()
    assert changes == [("unchanged", None), ("noise=0", "0.2"), ("scoring=gallery", "network")]
    assert paper.ablation["clip_balanced_accuracy"][0] == row["clip_balanced_accuracy"]
    assert row["times_tested"] == 2 * (1 + len(changes))


def test_ablation_trains_only_new_changes(paper):
    workspace = Workspace.open(shutil.copytree(paper.workspace, "copy"))
    test_count, options = len(workspace.list_test_results()), {"workspace": "copy", "trust_code": True}
    ablation = api.ablate(settings=["noise=0", "learning_rate=1e-9"], **options)
    assert len(workspace.list_test_results()) == test_count + 2 * 2
    assert ablation.filter(change="learning_rate=1e-09")["clip_difference"].item() < -0.1
    for arguments, message in [
        ({"settings": "nose=0"}, "Did you mean noise"),
        ({"model": "tcn"}, "Choose from test_experiments.py:Linear"),
        ({"ranking": "x"}, "held-out Clothes"),
        ({"trust_code": False}, "--trust-code"),
    ]:
        with pytest.raises(UserError, match=message):
            api.ablate(**options | arguments)


def test_every_analysis_has_a_plot(paper):
    analyses = analyse_workspace(*api.experiments.open_leaderboard(paper.workspace))
    assert {kind: len(members) for kind, members in analyses.items()} == {"conditions": 2, "sweeps": 2, "ablations": 1}
    for kind, members in analyses.items():
        save_figure(members[0], Path(f"{kind}.svg"))
    assert "&lt;b&gt;" in Path("conditions.svg").read_text() and "noise=0" in Path("ablations.svg").read_text()


def test_archive_has_no_recording_template_or_local_path(paper):
    with zipfile.ZipFile(paper.archive) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert {Path(name).suffix for name in members} == {".json", ".parquet", ".py"}
    assert not any(str(paper.data.parent).encode() in content for content in members.values())
    checksum = hashlib.sha256((paper.data / "0-0.npy").read_bytes()).hexdigest().encode()
    for prefix, expected in [("inputs/cohort", checksum), ("inputs/split", checksum), ("inputs/options", b"clothes")]:
        assert any(expected in content for name, content in members.items() if name.startswith(prefix))


def test_reproduce_recomputes_every_table(paper):
    result = invoke_cli("reproduce", paper.archive)
    assert result.exit_code == 0 and "equals the archive's" in result.stdout
    names = {
        f"{kind}.{suffix}"
        for kind in ("leaderboard", "conditions", "sweeps", "ablations")
        for suffix in ("csv", "md", "tex")
    }
    assert {path.name for path in Path("archive/tables").iterdir()} == names
    assert api.sweeps("archive").equals(api.sweeps(paper.workspace))
    assert "exists" in invoke_cli("reproduce", paper.archive).stderr


def test_refits_match_on_renamed_recordings_and_need_trust_for_code(paper, caplog):
    for path in paper.data.glob("*.npy"):
        Path("moved", path.name[0]).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, Path("moved", path.name[0], f"renamed-{path.name}"))
    untrusted = api.reproduce(paper.archive, "untrusted", data="moved").refits
    assert untrusted["label"].to_list() == ["pca-svm"] and "pass --trust-code" in caplog.text
    refits = api.reproduce(paper.archive, "trusted", data="moved", trust_code=True).refits
    assert refits.select("same_predictions", "clip_difference").rows() == [(1, 0)] * 6
    Path("moved/0/renamed-0-0.npy").unlink()
    with pytest.raises(UserError, match=r"no file with the checksum of 1 of the 36 recordings: 0-0\.npy"):
        api.reproduce(paper.archive, "incomplete", data="moved")


def test_ensemble_row_is_skipped_with_a_note(paper, caplog):
    workspace, rows = api.experiments.open_leaderboard(shutil.copytree(paper.workspace, "copy"))
    [row] = (row for row in rows if row.experiment.model == "pca-svm")
    benchmark = replace(row.benchmark, clip_s=4.0)
    save_experiment_results(workspace, replace(row.experiment, benchmark=benchmark, model="ensemble", label="ensemble"))
    refits = api.reproduce(api.pack("copy"), data=paper.data).refits
    assert refits["label"].to_list() == ["pca-svm"] and "ensemble is not refit" in caplog.text
    with pytest.raises(UserError, match="has no settings to change"):
        api.ablate("ensemble", ranking=benchmark.id, workspace="copy")


def rewrite_archive(source, pattern, edit, *, new_name=None, update_checksum=True):
    """Write edited.zip, in which the first JSON member that matches `pattern` is changed by `edit`."""
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = next(name for name in members if Path(name).match(pattern))
    content = json.dumps(edit(json.loads(members[name]))).encode()
    members[new_name or name] = content
    if update_checksum:
        manifest = json.loads(members["archive.json"])
        manifest["sha256"][new_name or name] = hashlib.sha256(content).hexdigest()
        members["archive.json"] = json.dumps(manifest).encode()
    with zipfile.ZipFile("edited.zip", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({}, {"new_name": "../outside.json"}, "is no record of a workspace"),
        ({"id": "../../outside"}, {}, "is not its directory's name"),
        ({"budget_s": 1}, {"update_checksum": False}, "does not match its SHA-256"),
        ({"experiment": None}, {}, "cannot be computed"),
    ],
)
def test_damaged_archive_is_refused_and_leaves_no_file(paper, fields, options, message):
    rewrite_archive(paper.archive, "study.json", lambda study: study | fields, **options)
    with pytest.raises(UserError, match=message):
        api.reproduce("edited.zip", "output")
    assert [path.name for path in Path().iterdir()] == ["edited.zip"]


def test_changed_number_is_reported(paper):
    def edit(manifest):
        manifest["tables"]["sweeps"][0]["clip_balanced_accuracy"] = 0.123
        return manifest

    rewrite_archive(paper.archive, "archive.json", edit, update_checksum=False)
    result = invoke_cli("reproduce", "edited.zip")
    assert result.exit_code == 1 and "sweeps 1 clip_balanced_accuracy is 0.123 in the archive" in result.stderr


def test_pack_replaces_no_other_zip_file(paper):
    shutil.make_archive("walks", "zip", paper.data)
    with pytest.raises(UserError, match="is no archive"):
        api.pack(paper.workspace, "walks.zip")
    with pytest.raises(UserError, match=r"it has no archive\.json"):
        api.reproduce("walks.zip")


def test_workspace_stands_for_its_latest_search_even_if_that_trained_nothing(paper):
    workspace = shutil.copytree(paper.workspace, "copy")
    assert api.load(workspace, trust_code=True).classifier.model.name == "test_experiments.py:Linear"
    api.search("pca-svm", **paper.options | {"workspace": workspace, "hold_out": "clothes"})
    assert api.load(workspace).classifier.model == "pca-svm"
