"""Stable hashes for IDs."""

import hashlib
import json
from typing import Any


def compute_hash(*values: Any) -> str:
    """Return the first 16 hexadecimal digits of a SHA-256 hash.

    Args:
        *values: JSON-serialisable values. The order of dictionary keys does not affect the hash.
    """
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]
