"""Uniform numbers that follow from a subject's name and a public salt.

Clients compute the same numbers, so the hash has to be quick in Python and short in JavaScript:
the name's CRC-32, scrambled with the salt by the finalizer of MurmurHash3. It is not
cryptographic, and has no part in how subjects are stored.
"""

from zlib import crc32

ARMS, HOLDOUT, ROTATION, TRAFFIC = range(4)
"""The independent streams. A subject's enrolment number n adds 4n to ARMS and ROTATION."""

_MASK = 0xFFFFFFFF
_STREAM_STEP = 0x9E3779B9


class SubjectDraws:
    def __init__(self, salt: str) -> None:
        """`salt` is hexadecimal, and its first 16 digits count."""
        self._inner, self._outer = int(salt[:8], 16), int(salt[8:16], 16)

    def uniform(self, subject: str, stream: int) -> float:
        scrambled = _scramble(crc32(subject.encode()) ^ self._inner)
        return _scramble((scrambled + self._outer + stream * _STREAM_STEP) & _MASK) / 2**32


def _scramble(bits: int) -> int:
    bits = (bits ^ bits >> 16) * 0x85EBCA6B & _MASK
    bits = (bits ^ bits >> 13) * 0xC2B2AE35 & _MASK
    return bits ^ bits >> 16
