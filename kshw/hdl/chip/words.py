"""The serial protocol's CRC and word layouts, shared by the hardware and the host."""

from amaranth.hdl import signed
from amaranth.lib import crc, data

from kshw.spec.protocol import REQUEST_BITS, TAG_BITS

CRC_ALGORITHM = crc.catalog.CRC16_KERMIT
"""Covers each word plus a trailing zero bit, so that it also depends on word boundaries."""

MODE = data.StructLayout({"serial_audio": 1, "monitor": 1})
VERDICT = data.StructLayout({"event_start": 1, "class_number": 7})
"""`class_number` starts at 1. It is 0 for an undecided step."""
ANSWER = data.StructLayout({"byte": 8, "address": 4})
STATUS = data.StructLayout({"sequence": 7, "overruns": 7, "halted": 1, "crc_error": 1})


def create_word_layout(value_bits: int) -> data.StructLayout:
    return data.StructLayout({"tag": TAG_BITS, "value": signed(value_bits)})


REQUEST = create_word_layout(REQUEST_BITS - TAG_BITS)
