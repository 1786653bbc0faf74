"""A trained model as a directory: tensors in safetensors files and metadata in JSON. Nothing is pickled."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors import torch as safetensors
from torch import Tensor

from gaitbench.errors import UserError
from gaitbench.file_io import read_versioned, write_atomically, write_bytes
from gaitbench.models.custom import ModelReference, ModelSource, is_model_file
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.radar.grid import Grid
from gaitbench.radar.levels import DEFAULT_LEVEL_REFERENCE
from gaitbench.training.calibration import CalibrationEntry, deserialize_calibration
from gaitbench.training.classifier import Classifier
from gaitbench.training.clips import Preprocessing
from gaitbench.training.ensemble import EnsembleClassifier, MemberWeight
from gaitbench.training.fit_record import ENSEMBLE_MODEL
from gaitbench.training.gallery import Gallery

FORMAT_VERSION = 2
METADATA_FILE = "bundle.json"
WEIGHTS_FILE = "weights.safetensors"
GALLERY_FILE = "gallery.safetensors"
SOURCE_FILE = "model.py"
MEMBER_DIRECTORY = "member-{}"
"""In an ensemble's bundle: the bundle of the member with this index."""


@dataclass(frozen=True)
class DatasetMetadata:
    """The properties of a model's training data.

    Attributes:
        people: The person names, in the order of the model's outputs.
        grid: The velocity bins and frame rate of the spectrograms.
        read_options: By file suffix, the read options that all recordings of that format have in common.
        simulated: Whether the data is simulated.
        leaky: Whether the protocol let training and test clips overlap.
        training_fingerprints: Hashes of the recordings that the model was trained, validated or enrolled on.
            None if the bundle does not list them.
        calibration_fingerprints: Hashes of the recordings that `calibrate` used.
    """

    people: tuple[str, ...]
    grid: Grid
    read_options: dict[str, dict[str, Any]]
    simulated: bool
    leaky: bool
    training_fingerprints: tuple[str, ...] | None = None
    calibration_fingerprints: tuple[str, ...] = ()


@dataclass(frozen=True)
class Bundle:
    """A trained model with everything that inference requires.

    Attributes:
        classifier: A classifier with a gallery.
        metadata: The properties of its training data.
        calibration: Entries in ascending order of clip count. Empty if the model is not calibrated.
    """

    classifier: Classifier
    metadata: DatasetMetadata
    calibration: list[CalibrationEntry] = field(default_factory=list)

    def serialize(self) -> dict[str, bytes]:
        """Serialise the bundle, and return the contents of its directory by file name."""
        model, gallery = self.classifier.model, self.classifier.gallery
        assert gallery
        gallery_tensors = {"mean": gallery.mean, "axes": gallery.whitening_matrix, "centres": gallery.centroids}
        files = {GALLERY_FILE: _serialize_tensors(gallery_tensors)}
        if isinstance(self.classifier, EnsembleClassifier):
            for index, member in enumerate(self.classifier.members):
                member_files = Bundle(member, self.metadata).serialize()
                files |= {f"{MEMBER_DIRECTORY.format(index)}/{name}": data for name, data in member_files.items()}
        else:
            files[WEIGHTS_FILE] = _serialize_tensors(self.classifier.network.state_dict())
        if isinstance(model, ModelSource):
            files[SOURCE_FILE] = model.code.encode()
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        document = _serialize_metadata(self) | {"sha256": checksums}
        return files | {METADATA_FILE: json.dumps(document, indent=1).encode()}


def _serialize_tensors(tensors: Mapping[str, Tensor]) -> bytes:
    # safetensors rejects tensors that are not contiguous or that share storage.
    return safetensors.save({name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()})


def _serialize_metadata(bundle: Bundle) -> dict[str, Any]:
    classifier, metadata = bundle.classifier, bundle.metadata
    clip_spec, preprocessing = classifier.clip_spec, classifier.preprocessing
    return {
        "format": FORMAT_VERSION,
        "model": classifier.model if isinstance(classifier.model, str) else classifier.model.name,
        "settings": dict(classifier.settings),
        "trained_people": classifier.person_count,
        "by_gallery": classifier.by_gallery,
        "embed_hook": classifier.uses_embed_hook,
        "members": [
            {"coefficient": weight.coefficient, "share": weight.share} for weight in getattr(classifier, "weights", ())
        ],
        "clipping": {"clip_s": clip_spec.clip_s, "hop_s": clip_spec.hop_s, "frame_rate_hz": clip_spec.frame_rate_hz},
        "preprocessing": {
            "velocity_bins": preprocessing.velocity_bins,
            "frame_stride": preprocessing.frame_stride,
            "mean": preprocessing.mean,
            "deviation": preprocessing.std,
        },
        "people": metadata.people,
        "grid": metadata.grid.to_dict(),
        # The default is stored too, so that a later change of it cannot alter this bundle's predictions.
        "read_options": {
            suffix: {"level_reference": DEFAULT_LEVEL_REFERENCE} | options
            for suffix, options in metadata.read_options.items()
        },
        "simulated": metadata.simulated,
        "leaky": metadata.leaky,
        "calibration": [entry.to_dict() for entry in bundle.calibration],
        "trained_on": metadata.training_fingerprints,
        "calibrated_on": metadata.calibration_fingerprints,
    }


def _migrate_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Add the read options under which files give the spectrograms that a model of format 1 was trained on."""
    pinned_options = {"level_reference": "peak", "preprocessing_version": 1}
    options_by_suffix = document["read_options"] or {"": {}}
    return document | {
        "read_options": {suffix: options | pinned_options for suffix, options in options_by_suffix.items()}
    }


def _verify_checksums(directory: Path, document: dict[str, Any], trust_code: bool) -> None:
    # Untrusted code is refused in any case, with the more useful message.
    source_files = [SOURCE_FILE] if trust_code and is_model_file(document["model"]) else []
    weights_files = [] if document["model"] == ENSEMBLE_MODEL else [WEIGHTS_FILE]
    for name in (*weights_files, GALLERY_FILE, *source_files):
        with (directory / name).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != document["sha256"][name]:
                raise ValueError(f"{name} does not match its SHA-256 checksum in {METADATA_FILE}")


def _deserialize_dataset_metadata(document: dict[str, Any]) -> DatasetMetadata:
    trained_on = document.get("trained_on")
    return DatasetMetadata(
        people=tuple(document["people"]),
        grid=Grid.from_dict(document["grid"]),
        read_options=document["read_options"],
        simulated=document["simulated"],
        leaky=document["leaky"],
        training_fingerprints=None if trained_on is None else tuple(trained_on),
        calibration_fingerprints=tuple(document.get("calibrated_on", ())),
    )


def load_model_reference(directory: Path, name: str, trust_code: bool) -> ModelReference:
    """Return the model `name`. A custom model's source is read from the bundle `directory`, given `trust_code`."""
    if not is_model_file(name):
        return name
    source_path = directory / SOURCE_FILE
    if not trust_code:
        raise UserError(f"Loading this model executes the code in {source_path}. If you trust it, pass --trust-code.")
    return ModelSource(name=name, code=source_path.read_text("utf-8"))


def _load_gallery(path: Path, person_count: int | None) -> Gallery:
    tensors = safetensors.load_file(path)
    gallery = Gallery(mean=tensors["mean"], whitening_matrix=tensors["axes"], centroids=tensors["centres"])
    if person_count not in (None, len(gallery.centroids)):
        raise ValueError(f"{GALLERY_FILE} has {len(gallery.centroids)} people, but {METADATA_FILE} has {person_count}")
    return gallery


def _load_ensemble(directory: Path, document: dict[str, Any], trust_code: bool) -> Classifier:
    members = []
    for index in range(len(document["members"])):
        member_directory = directory / MEMBER_DIRECTORY.format(index)
        member_document = read_versioned(member_directory / METADATA_FILE, FORMAT_VERSION)
        _verify_checksums(member_directory, member_document, trust_code)
        # People are enrolled in the ensemble's gallery alone, so a member's may have others.
        member = _load_network(member_directory, member_document, trust_code)
        members.append(_attach_gallery(member, member_directory, member_document, None))
    weights = [MemberWeight(member["coefficient"], member["share"]) for member in document["members"]]
    return EnsembleClassifier.combine(
        members, weights, document["settings"], document["preprocessing"]["velocity_bins"]
    )


def _attach_gallery(
    classifier: Classifier, directory: Path, document: dict[str, Any], person_count: int | None
) -> Classifier:
    gallery = _load_gallery(directory / GALLERY_FILE, person_count)
    return replace(classifier, gallery=gallery, by_gallery=document["by_gallery"])


def _load_network(directory: Path, document: dict[str, Any], trust_code: bool) -> Classifier:
    clip_fields, preprocessing_fields = document["clipping"], document["preprocessing"]
    classifier = Classifier.create_untrained(
        model=load_model_reference(directory, document["model"], trust_code),
        settings=document["settings"],
        person_count=document["trained_people"],
        clip_spec=ClipSpec(
            clip_s=clip_fields["clip_s"], hop_s=clip_fields["hop_s"], frame_rate_hz=clip_fields["frame_rate_hz"]
        ),
        preprocessing=Preprocessing(
            velocity_bins=preprocessing_fields["velocity_bins"],
            frame_stride=preprocessing_fields["frame_stride"],
            mean=preprocessing_fields["mean"],
            std=preprocessing_fields["deviation"],
        ),
    )
    classifier.network.load_state_dict(safetensors.load_file(directory / WEIGHTS_FILE))
    classifier.network.eval()
    return replace(classifier, uses_embed_hook=document.get("embed_hook", False))


def _load_classifier(directory: Path, document: dict[str, Any], trust_code: bool) -> Classifier:
    load = _load_ensemble if document["model"] == ENSEMBLE_MODEL else _load_network
    return _attach_gallery(load(directory, document, trust_code), directory, document, len(document["people"]))


def save_bundle(bundle: Bundle, directory: str | Path) -> None:
    """Write a bundle atomically: `directory` gets either all of its files or none.

    Args:
        bundle: The bundle to write.
        directory: A path that does not exist, or an empty directory. Any other path raises `OSError`.
    """
    with write_atomically(Path(directory).expanduser().absolute()) as temp_directory:
        for filename, content in bundle.serialize().items():
            write_bytes(temp_directory / filename, content)


def load_bundle(directory: str | Path, trust_code: bool = False) -> Bundle:
    """Read a bundle, or raise `UserError` if it is incomplete or invalid.

    Args:
        directory: The bundle's directory, such as the `bundle` field of a leaderboard row.
        trust_code: Whether to execute a custom model's source code, which loading such a bundle requires.
    """
    path = Path(directory).expanduser()
    try:
        document = read_versioned(path / METADATA_FILE, FORMAT_VERSION)
        if document["format"] == 1:
            document = _migrate_format_1(document)
        else:
            _verify_checksums(path, document, trust_code)
        return Bundle(
            metadata=_deserialize_dataset_metadata(document),
            classifier=_load_classifier(path, document, trust_code),
            calibration=deserialize_calibration(document),
        )
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise UserError(f"{directory} is not a valid model bundle: {error}") from error
