"""Extracts the ADC payload from the files of a DCA1000 capture, in chunks of bounded size."""

import itertools
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

CHUNK_SIZE_BYTES = 2**23
PACKET_HEADER = struct.Struct("<IIIH")
"""Sequence number, payload length, and the low and high parts of the payload's 48-bit offset in the stream."""
MAX_PACKET_BYTES = 1456
FIRST_PACKET_HEADER = PACKET_HEADER.pack(1, MAX_PACKET_BYTES, 0, 0)
MAX_REORDERING_BYTES = 2**20
MAX_LOST_BYTES = 2**26
LVDS_HEADER_IDS = (bytes.fromhex("dc0ada0cdc0ada0c"), bytes.fromhex("dc0adc0ada0cda0c"))
"""TI's HSI header ID, as sent and as interleaved by two lanes."""
LVDS_HEADER_SIZE_RANGE = range(48, 513, 4)


def _read_chunks(paths: Sequence[Path]) -> Iterator[bytes]:
    for path in paths:
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_SIZE_BYTES):
                yield chunk


def peek_chunk(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Return at least the first CHUNK_SIZE_BYTES of `chunks`, if there are as many, and an iterator over all."""
    head = b""
    while len(head) < CHUNK_SIZE_BYTES and (chunk := next(chunks, None)) is not None:
        head += chunk
    return head, itertools.chain([head], chunks)


def _strip_packet_headers(chunks: Iterable[bytes], notes: list[str]) -> Iterator[bytes]:
    """Put each packet's payload at its offset, and fill lost packets with zeros."""
    pending, output, output_offset, received_bytes = b"", bytearray(), 0, 0
    for chunk in chunks:
        pending, position = pending + chunk, 0
        while position + PACKET_HEADER.size <= len(pending):
            sequence_number, length, offset_low, offset_high = PACKET_HEADER.unpack_from(pending, position)
            start, payload_position = (offset_high << 32 | offset_low) - output_offset, position + PACKET_HEADER.size
            if not 0 < length <= MAX_PACKET_BYTES or not 0 <= start <= len(output) + MAX_LOST_BYTES:
                raise ValueError(f"the header of packet {sequence_number:,} is damaged")
            if payload_position + length > len(pending):
                break
            output += bytes(max(0, start - len(output)))
            output[start : start + length] = pending[payload_position : payload_position + length]
            position, received_bytes = payload_position + length, received_bytes + length
            if len(output) > CHUNK_SIZE_BYTES + MAX_REORDERING_BYTES:
                yield bytes(output[:-MAX_REORDERING_BYTES])
                output_offset += len(output) - MAX_REORDERING_BYTES
                del output[:-MAX_REORDERING_BYTES]
            if output_offset + len(output) > 2 * received_bytes + MAX_LOST_BYTES:
                raise ValueError("over half of its packets are lost")
        pending = pending[position:]
    if output_offset + len(output) > received_bytes:
        notes.append("lost packets were replaced by zeros")
    yield bytes(output)


def _strip_lvds_headers(
    chunks: Iterable[bytes], header_id: bytes, header_bytes: int, chirp_bytes: int
) -> Iterator[bytes]:
    """Keep the `chirp_bytes` after each header, and skip other streams' data between chirps."""
    pending, record_bytes = b"", header_bytes + chirp_bytes
    valid_starts = (header_id, bytes(len(header_id)))  # The DCA1000 replaces a lost packet by zeros.
    for chunk in chunks:
        pending, position, payloads = pending + chunk, 0, []
        while position + record_bytes <= len(pending):
            if pending.startswith(valid_starts, position):
                payloads.append(pending[position + header_bytes : position + record_bytes])
                position += record_bytes
            else:
                next_position = pending.find(header_id, position)
                position = next_position if next_position >= 0 else len(pending) - len(header_id)
        pending = pending[position:]
        yield b"".join(payloads)


def read_payload(paths: Sequence[Path], chirp_bytes: int, notes: list[str]) -> Iterator[bytes]:
    """Return an iterator over the ADC bytes of a capture, without packet or LVDS headers.

    Args:
        paths: The capture's parts, in order.
        chirp_bytes: The size of one chirp's samples for all receivers.
        notes: Receives a message for each correction, by the time the iterator is exhausted.
    """
    head, chunks = peek_chunk(_read_chunks(paths))
    if head.startswith(FIRST_PACKET_HEADER):
        notes.append("packet headers were removed")
        head, chunks = peek_chunk(_strip_packet_headers(chunks, notes))
    header_id = head[: len(LVDS_HEADER_IDS[0])]
    if header_id not in LVDS_HEADER_IDS:
        return chunks
    record_bytes = head.find(header_id, len(header_id))
    if record_bytes - chirp_bytes not in LVDS_HEADER_SIZE_RANGE:
        raise ValueError(
            f"its LVDS headers are {record_bytes:,} bytes apart, which contradicts chirps of {chirp_bytes:,} bytes;"
            " check samples_per_chirp and receivers"
        )
    notes.append("LVDS headers were removed")
    return _strip_lvds_headers(chunks, header_id, record_bytes - chirp_bytes, chirp_bytes)
