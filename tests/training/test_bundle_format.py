import json
from pathlib import Path

import pytest

from gaitbench.errors import UserError
from gaitbench.radar.grid import Grid
from gaitbench.training.bundle import Bundle, DatasetMetadata, load_bundle, save_bundle
from gaitbench.training.model_checks import ModelUnderTest


@pytest.fixture(scope="module")
def bundle():
    options = {".wav": {"carrier_hz": 24e9}}
    metadata = DatasetMetadata(("a", "b", "c"), Grid.from_step(16, 0.25, 20), options, simulated=True, leaky=False)
    return Bundle(ModelUnderTest("gaitnet", {"epochs": 1, "units": 8}).trained_classifier, metadata)


@pytest.mark.parametrize("name", ["weights.safetensors", "gallery.safetensors"])
def test_a_flipped_bit_fails_the_checksum(bundle, name):
    save_bundle(bundle, "bundle")
    content = bytearray(Path("bundle", name).read_bytes())
    content[-4] ^= 1
    Path("bundle", name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name} does not match its SHA-256"):
        load_bundle("bundle")


def test_format_2_stores_the_level_reference_and_format_1_keeps_its_own_when_saved_again(bundle):
    save_bundle(bundle, "bundle")
    assert load_bundle("bundle").metadata.read_options[".wav"]["level_reference"] == "local"
    document = json.loads(Path("bundle/bundle.json").read_text())
    del document["sha256"]
    Path("bundle/bundle.json").write_text(
        json.dumps(document | {"format": 1, "read_options": bundle.metadata.read_options})
    )
    save_bundle(load_bundle("bundle"), "migrated")
    expected = {"carrier_hz": 24e9, "level_reference": "peak", "preprocessing_version": 1}
    assert load_bundle("migrated").metadata.read_options == {".wav": expected}
