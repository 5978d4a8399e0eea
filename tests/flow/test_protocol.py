import pytest
from hypothesis import given
from hypothesis import strategies as st

from kshw.flow.live.protocol import PacketReader, encode_packet
from kshw.spec.protocol import Reply


def encode_step(sequence, margins=(-300, 77), length=4):
    words = [(Reply.MARGIN, margin) for margin in margins]
    words += [(Reply.SAMPLE, -5), (Reply.VERDICT, 2 << 1 | 1), (Reply.STATUS, 3 << 7 | sequence)]
    return encode_packet(words, length=length)


STREAM = b"".join(map(encode_step, range(6)))
EXPECTED = PacketReader().push(STREAM)


@pytest.mark.parametrize("length", [4, 5, 7])
def test_packet_decodes_all_fields(length):
    limit = 1 << 6 * length - 4
    [packet] = PacketReader().push(encode_step(9, (-limit, limit - 1), length))
    assert packet.margins == (-limit, limit - 1)
    assert (packet.label, packet.event_start, packet.samples) == (1, True, (-5,))
    assert (packet.sequence, packet.overruns, packet.halted, packet.answer) == (9, 3, False, None)


def test_reader_accepts_single_bytes():
    reader = PacketReader()
    assert [packet for byte in STREAM for packet in reader.push(bytes([byte]))] == EXPECTED


def test_starting_mid_packet_loses_at_most_two_packets():
    for start in range(1, len(encode_step(0))):
        assert PacketReader().push(STREAM[start:]) in (EXPECTED[1:], EXPECTED[2:])


def test_dropped_byte_or_bit_flip_loses_at_most_two_packets():
    for index in range(len(encode_step(0)), 2 * len(encode_step(0))):
        for replacement in [b"", *(bytes([STREAM[index] ^ 1 << bit]) for bit in range(8))]:
            reader = PacketReader()
            packets = reader.push(STREAM[:index] + replacement + STREAM[index + 1 :])
            assert packets in ([EXPECTED[0], *EXPECTED[2:]], [EXPECTED[0], *EXPECTED[3:]])
            assert reader.rejected_count


@given(st.binary(max_size=300))
def test_reader_resynchronizes_after_random_bytes(noise):
    assert PacketReader().push(noise + STREAM) in (EXPECTED, EXPECTED[1:])
