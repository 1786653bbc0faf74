"""The protocol names. They are separate from `protocols`, which imports NumPy, so that `--help` starts quickly."""

from typing import Literal, get_args

ProtocolName = Literal["held-out-recording", "given", "held-out-day", "time-blocks", "open-set", "shuffled-clips"]
PROTOCOL_NAMES: tuple[ProtocolName, ...] = get_args(ProtocolName)
