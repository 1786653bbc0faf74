"""Hashes by which a bundle recognises the recordings that it was fitted on. They reveal nothing of the content."""

from gaitbench.data.recording import Recording
from gaitbench.hashing import compute_hash


def compute_file_fingerprint(recording: Recording) -> str:
    """Hash the file's bytes and the array or image region in it. Another range gate sees the same walk."""
    return compute_hash("file", recording.digest, recording.options.variable or None, recording.crop_box)


def compute_content_fingerprint(content_hash: str) -> str:
    """Shorten `content_hash`, the hash of a decoded spectrogram, which a copy in another container shares."""
    return compute_hash("content", content_hash)
