import hashlib
import json
from pathlib import Path

import pytest

from gaitbench import api
from gaitbench.config import presets
from gaitbench.config.distributions import get_initial_settings
from gaitbench.config.entries import make_fixed_entry, resolve_space
from gaitbench.data.recording import Recording
from gaitbench.errors import UserError
from tests.support import invoke_cli, open_test_dataset, write_dataset


@pytest.mark.parametrize("model", json.loads(presets.PRESETS_PATH.read_text())["winners"])
def test_every_published_model_has_valid_presets_for_every_count_and_fold(model):
    names = [f"glasgow-{n}{fold}" for n in (10, 50, 100) for fold in ("", "-fold1", "-fold2", "-fold3")]
    assert list(presets.get_presets(model)) == names
    for name in names:
        entry = make_fixed_entry(model, name)
        assert (entry.label, entry.is_preset) == (f"{model}-{name}", True)
        assert get_initial_settings(resolve_space(entry, bool)) == presets.get_presets(model)[name]


def test_copy_of_preset_settings_counts_as_the_preset():
    Path("copy.json").write_text(json.dumps(settings := presets.get_presets("tcn")["glasgow-50"]))
    assert (
        make_fixed_entry("tcn", "copy.json").is_preset
        and make_fixed_entry("tcn", settings | {"window_size": 128}).is_preset
    )
    assert not make_fixed_entry("tcn", settings | {"layers": 23}).is_preset


def test_an_unknown_name_lists_the_presets():
    with pytest.raises(UserError, match=r"glasgow-20 is not a file, nor one of glasgow-10, .*glasgow-100-fold3"):
        make_fixed_entry("tcn", "glasgow-20")


def test_the_raw_archive_holds_the_same_walks():
    assert presets.overlaps_selection_data([Recording("1 December 2017 Dataset/1P36A01R01.dat", "c1-p36", Path())])
    assert not presets.overlaps_selection_data(open_test_dataset(write_dataset("data")).recordings)


def test_the_real_walks_are_known(real_walks):
    assert all(presets.overlaps_selection_data([recording]) for recording in open_test_dataset(real_walks).recordings)


def test_preset_on_its_selection_data_is_marked(monkeypatch, in_process, without_mlflow):
    digest = hashlib.sha256((write_dataset("data") / "p0-0.npy").read_bytes()).hexdigest()[: presets.DIGEST_LENGTH]
    published = presets._read_presets_file() | {"walks": digest}
    monkeypatch.setattr(presets, "_read_presets_file", lambda: published)
    train = ["train", "--model", "pca-svm", "--config", "Glasgow-10", "--test", "--data", "data"]
    assert "chosen on these walks" in " ".join(invoke_cli(*train).stdout.split())
    assert "chosen on these walks" in invoke_cli("leaderboard", "--format", "latex").stdout
    assert api.leaderboard()["label", "chosen_here"].rows() == [("pca-svm-glasgow-10", True)]
