"""Telling that one version of a log only appends to another, without inflating the older one.

The older blob's id and size are enough: hash that many bytes of the newer text, and compare.
"""

import hashlib
import os
import threading
import zlib
from contextlib import suppress
from mmap import mmap

_ADLER_MODULUS = 65521
_TOO_MUCH_TO_HASH = 1 << 28  # bytes, about a quarter of a second


def is_prefix(blob_id: str, size: int, data: bytes | mmap) -> bool:
    """Tell whether a blob is the first `size` bytes of some data, and ends with a whole line."""
    if data[size - 1 : size] != b"\n":
        return False
    digest = hashlib.new("sha1" if len(blob_id) == 40 else "sha256", _header(size), usedforsecurity=False)
    digest.update(memoryview(data)[:size])
    return digest.hexdigest() == blob_id


def prefixes_among(size_of: dict[str, int], data: bytes | mmap) -> set[str]:
    """Return those of some blobs that the data starts with. Two threads share the work, as hashlib lets them."""
    blobs, found = list(size_of), set()

    def work(share: list[str]) -> None:
        found.update([blob_id for blob_id in share if is_prefix(blob_id, size_of[blob_id], data)])

    helper = threading.Thread(target=work, args=[blobs[1::2]])
    helper.start()
    work(blobs[::2])
    helper.join()
    return found


def prefixes_by_checksum(objects: str, size_of: dict[str, int], data: bytes) -> set[str]:
    """Return the loose blobs whose size and checksum are those of a start of the data, where hashing is too slow.

    A blob's id covers a header with its size, so 200 versions of a 40 MB log take 8 GB of hashing. But a loose object
    ends with zlib's Adler-32 of its content, and one pass over the data gives that checksum for every prefix. This
    is weaker than the id: it tells apart versions that differ by accident, and the gate guards against nothing else.
    """
    found: set[str] = set()
    if sum(size_of.values()) < _TOO_MUCH_TO_HASH:
        return found
    checksum, done = zlib.adler32(b""), 0
    for blob_id, size in sorted(size_of.items(), key=lambda item: item[1]):
        if data[size - 1 : size] != b"\n":
            continue
        checksum, done = zlib.adler32(memoryview(data)[done:size], checksum), size
        with suppress(OSError), open(os.path.join(objects, blob_id[:2], blob_id[2:]), "rb") as file:
            file.seek(-4, os.SEEK_END)
            if int.from_bytes(file.read()) == _joined(zlib.adler32(_header(size)), checksum, size):
                found.add(blob_id)
    return found


def _header(size: int) -> bytes:
    return b"blob %d\0" % size


def _joined(first: int, second: int, second_size: int) -> int:
    """Return the Adler-32 of two texts end to end. Its low half sums the bytes, and its high half sums those sums."""
    carried = (first & 0xFFFF) - 1
    low = (second & 0xFFFF) + carried
    high = (first >> 16) + (second >> 16) + second_size * carried
    return (high % _ADLER_MODULUS) << 16 | low % _ADLER_MODULUS
