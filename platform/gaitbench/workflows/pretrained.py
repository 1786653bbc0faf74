"""Gets pretrained weights on the driver, so that workers need no network."""

import hashlib
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import safetensors.torch

from gaitbench.config.entries import ModelEntry
from gaitbench.errors import UserError
from gaitbench.models.imagenet import STAGE_COUNT, create_backbone
from gaitbench.models.registry import ModelSpec, PretrainedSource, get_model
from gaitbench.progress import Progress

DIRECTORY_VARIABLE = "GAITBENCH_WEIGHTS"
WEIGHTS_FILE = "model.safetensors"


def _download_weights(source: PretrainedSource, progress: Progress) -> Path:
    """Return the file in Hugging Face's cache. The hub is contacted only if the file is missing."""
    import huggingface_hub

    cached_path = huggingface_hub.try_to_load_from_cache(source.repository, WEIGHTS_FILE)
    if isinstance(cached_path, str):
        return Path(cached_path)
    progress.note(f"Downloading the weights {source.repository} from Hugging Face. This happens once.")
    try:
        return Path(huggingface_hub.hf_hub_download(source.repository, WEIGHTS_FILE, token=False))
    except Exception as error:  # The hub's client raises its own errors, its HTTP library's, and OSError.
        raise UserError(
            f"The weights {source.repository} cannot be downloaded from Hugging Face ({type(error).__name__})."
            f" Connect once, or set {DIRECTORY_VARIABLE} to a directory with {source.repository}/{WEIGHTS_FILE}."
        ) from error


def find_weights_file(source: PretrainedSource, progress: Progress) -> Path:
    """Return the verified file of `source`, from the user's directory or from Hugging Face, or raise `UserError`."""
    directory = os.environ.get(DIRECTORY_VARIABLE)
    path = Path(directory, source.repository, WEIGHTS_FILE).expanduser() if directory else None
    if path and not path.is_file():
        raise UserError(f"{DIRECTORY_VARIABLE} is set, but {path} does not exist.")
    path = path or _download_weights(source, progress)
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != source.sha256:
            raise UserError(f"{path} does not have the SHA-256 of {source.repository}. Delete it, and get it again.")
    return path


@cache
def _convert_weights(architecture: str, path: Path) -> bytes:
    state = create_backbone(architecture, STAGE_COUNT, str(path)).state_dict()
    return safetensors.torch.save({name: tensor.contiguous() for name, tensor in state.items()})


def load_pretrained_weights(model: ModelSpec, progress: Progress) -> bytes:
    """Return the tensors that a pretrained `model` starts from, in the safetensors format."""
    assert model.pretrained
    return _convert_weights(model.fixed_kwargs["architecture"], find_weights_file(model.pretrained, progress))


def select_available_entries(entries: Sequence[ModelEntry], progress: Progress, *, optional: bool) -> list[ModelEntry]:
    """Get the weights of each pretrained entry, and return the entries that can run.

    Args:
        entries: The models of a search.
        progress: Receives a note for each download, and for each entry that is left out.
        optional: Whether an entry without weights is left out. Otherwise it raises `UserError`.
    """
    available = []
    for entry in entries:
        try:
            if source := get_model(entry.reference).pretrained:
                find_weights_file(source, progress)
            available.append(entry)
        except UserError as error:
            if not optional:
                raise
            progress.note(f"The search goes on without {entry.model}. {error}")
    return available
