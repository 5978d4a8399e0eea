"""The host driver against a simulated chip, through a pseudo-terminal or directly."""

import json
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import serial
import soundfile

from kshw.boards import load_board
from kshw.cli import main
from kshw.compiler.driver import compile_chip
from kshw.compiler.processor.compiler import compile_program
from kshw.errors import CheckError, InputError
from kshw.flow.live import connection as connection_module
from kshw.flow.live import listener, protocol
from kshw.flow.live.board_runtime import create_board_runtime
from kshw.flow.live.connection import SerialConnection, open_connection
from kshw.flow.live.listener import Listener
from kshw.flow.live.loading import upload_model
from kshw.flow.simulation.harness import SimulatedChip, open_virtual_port
from kshw.flow.tools.verilog import to_verilog
from kshw.golden.chip import GoldenChip
from kshw.graph.frontend import FrontEnd
from kshw.hdl.chip.system import Chip
from kshw.model import Argmax, Binary, Model
from kshw.spec.protocol import create_load_words
from tests.small_models import CHANGE, FRONTEND, PITCH, generate_two_tones

pytestmark = pytest.mark.slow

SPEC = replace(load_board("icebreaker").spec(), startup_scale=2 / 4096)
AUDIO = generate_two_tones(12)
BYTE_CYCLES = 10 * SPEC.clocks_per_bit
FRAME_CYCLES = round(SPEC.clock_hz * FRONTEND.hop_seconds)


@pytest.fixture(scope="module")
def simulated_chip():
    return SimulatedChip(to_verilog(Chip(compile_chip(PITCH, SPEC, "folded"))), SPEC)


@pytest.fixture
def chip(simulated_chip, monkeypatch):
    # The simulation is slower than real time, especially on a loaded machine.
    monkeypatch.setattr(connection_module, "TIMEOUT_SECONDS", 30.0)
    simulated_chip.power_cycle()
    return simulated_chip


@pytest.fixture
def connection(chip):
    with open_virtual_port(chip) as path, open_connection(path, SPEC.baud) as connection:
        yield connection


def exchange_packets(chip, content, extra_cycles=FRAME_CYCLES):
    received = chip.exchange_bytes(content, len(content) * BYTE_CYCLES + extra_cycles)
    return protocol.PacketReader().push(received)


def assert_matches_golden(model, steps):
    for actual, expected in zip(steps, GoldenChip(model).push(AUDIO), strict=True):
        np.testing.assert_array_equal(actual, expected)


def stream_audio(chip):
    return exchange_packets(
        chip, protocol.encode_serial_audio(AUDIO, SPEC.baud, FRONTEND.sample_rate)
    )


def run_command(*args):
    with pytest.raises(SystemExit) as exit_info:
        main([str(arg) for arg in args])
    return exit_info.value.code


def encode_program(model, hold_steps):
    return protocol.encode_packet(create_load_words(compile_program(model.graph).words, hold_steps))


LOAD_PACKET = encode_program(CHANGE, CHANGE.hold_steps)


def test_load_replaces_program_hold_time_and_classes(chip, tmp_path, capsys):
    assert_matches_golden(PITCH, protocol.to_steps(stream_audio(chip)))
    CHANGE.save(tmp_path / "change.toml")
    with open_virtual_port(chip) as path:
        assert run_command("load", tmp_path / "change.toml", "--port", path) == 0
    assert "<b>flat</b>" in capsys.readouterr().out
    chip.exchange_bytes(b"", FRAME_CYCLES // 4)
    steps = protocol.to_steps(stream_audio(chip))
    assert_matches_golden(CHANGE, steps)
    without_hold = GoldenChip(replace(CHANGE, events=PITCH.events)).push(AUDIO)
    assert steps.fired.sum() < without_hold.fired.sum()


def generate_corrupt_loads():
    rng = np.random.default_rng(0)
    for index in [*rng.integers(4, len(LOAD_PACKET) - 4, 12).tolist(), len(LOAD_PACKET) - 4]:
        head, byte, tail = LOAD_PACKET[:index], LOAD_PACKET[index], LOAD_PACKET[index + 1 :]
        yield head
        yield head + tail
        yield head + bytes([byte ^ 1 << rng.integers(8)]) + tail
        # Swap the byte's mark between LAST and MORE.
        yield head + bytes([byte ^ 3]) + tail


def test_corrupt_or_truncated_load_keeps_chip_halted(chip):
    audio = protocol.encode_serial_audio(
        AUDIO[: FRONTEND.fft_size], SPEC.baud, 4 * FRONTEND.sample_rate
    )
    query = protocol.encode_query([0])
    for corrupt_load in generate_corrupt_loads():
        packets = exchange_packets(
            chip, corrupt_load + protocol.encode_mode() + audio + query, FRAME_CYCLES // 4
        )
        assert [(packet.halted, packet.label) for packet in packets] == [(True, None)]
    exchange_packets(chip, LOAD_PACKET, 0)
    assert_matches_golden(CHANGE, protocol.to_steps(stream_audio(chip)))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (
            replace(PITCH, source=FrontEnd(8000, 64, 64)),
            "needs fft_size 64, hop 64, sample_rate 8000",
        ),
        (Model(FRONTEND, Binary("Z", "A(1, s[2:9]) - s[9]", "ab")), "log-sum-exp table"),
        (Model(FRONTEND, Binary("Z", "select(s[1], s[2], s[3])", "ab")), "unit for select"),
        (Model(FRONTEND, Binary("Z", "max(delay(200, s[0:32]))", "ab")), "state words"),
        (Model(FRONTEND, Argmax({f"c{k}": f"s[{k}]" for k in range(16)})), "16 classes"),
    ],
)
def test_load_rejects_incompatible_model(connection, model, reason):
    with pytest.raises(InputError, match=reason):
        upload_model(connection, model)
    assert not connection.get_status().halted


class FlakyPort(serial.Serial):
    """Flips one bit in selected long writes."""

    faulty_writes = ()
    long_writes = 0

    def write(self, content):
        if len(content) > 150 and content.count(0xFF) < len(content) * 0.85:
            self.long_writes += 1
            if self.long_writes in self.faulty_writes:
                index = next(k for k in range(80, len(content)) if content[k] != 0xFF)
                content = content[:index] + bytes([content[index] ^ 0x10]) + content[index + 1 :]
        return super().write(content)


@contextmanager
def open_flaky_connection(chip, faulty_writes):
    with open_virtual_port(chip) as path, FlakyPort(path, timeout=0.05) as port:
        port.faulty_writes = faulty_writes
        connection = SerialConnection(port)
        connection.baud = SPEC.baud
        yield connection


def test_board_runtime_retries_after_transmission_errors(chip):
    with open_flaky_connection(chip, faulty_writes=(1, 9)) as connection:
        [steps] = create_board_runtime(CHANGE, connection)([AUDIO[:100], AUDIO[100:]])
    assert_matches_golden(CHANGE, steps)


def test_load_fails_after_retries_and_leaves_chip_halted(chip):
    with open_flaky_connection(chip, faulty_writes=range(100)) as connection:
        with pytest.raises(CheckError, match="failed its CRC check"):
            upload_model(connection, CHANGE)
        assert connection.get_status().halted


def test_overruns_are_counted_and_cleared(chip):
    packets = exchange_packets(
        chip, protocol.encode_serial_audio(generate_two_tones(40), SPEC.baud, sample_rate=1e6)
    )
    assert packets[-1].overruns == 0
    slow = Model(FRONTEND, Binary("Z", "max(last(100, s[0:32]))", "ab"))
    exchange_packets(chip, encode_program(slow, 0))
    packets = exchange_packets(
        chip, protocol.encode_serial_audio(generate_two_tones(40), SPEC.baud, sample_rate=1e6)
    )
    assert packets[-1].overruns == 64
    assert (
        exchange_packets(chip, protocol.encode_mode() + protocol.encode_query([0]), 0)[-1].overruns
        == 0
    )


def test_bytes_at_wrong_baud_rate_are_ignored(chip):
    exchange_packets(chip, bytes([0x00, 0x80, 0xF0, 0xFC, 0xFE, 0xFF] * 20), 0)
    assert_matches_golden(PITCH, protocol.to_steps(stream_audio(chip)))


def test_listen_prints_microphone_events(chip, tmp_path, capsys):
    PITCH.save(tmp_path / "pitch.toml")
    chip.enqueue_samples(generate_two_tones(4000))
    with open_virtual_port(chip) as path:
        status = run_command(
            "listen", tmp_path / "pitch.toml", "--port", path, "--seconds", 0.08, "--json"
        )
    labels = [json.loads(line)["label"] for line in capsys.readouterr().out.splitlines()]
    assert status == 0
    assert "low high low high" in " ".join(labels)


def test_listener_reports_microphone_faults_and_reconnects(chip, tmp_path, monkeypatch):
    monkeypatch.setattr(listener, "METER_SECONDS", 0.01)
    device, warnings, levels = tmp_path / "tty", [], []
    ports = [open_virtual_port(chip), open_virtual_port(chip)]
    device.symlink_to(ports[0].__enter__())

    def on_warning(warning):
        warnings.append(warning)
        if len(warnings) == 1:
            ports[0].__exit__(None, None, None)
        elif "disconnected" in warning:
            chip.power_cycle()
            chip.enqueue_samples(np.tile(np.repeat([32767, -32768], 8), 20_000))
            device.unlink()
            device.symlink_to(ports[1].__enter__())

    try:
        list(Listener(PITCH, str(device), SPEC.baud, levels.append, on_warning).read_events(0.08))
    finally:
        ports[1].__exit__(None, None, None)
    assert [warning.split()[-1] for warning in warnings] == ["wiring", "reconnect", "clipping"]
    assert levels[-1].peak_db == pytest.approx(0, abs=0.5)


def test_record_saves_contiguous_audio_and_keeps_existing_files(chip, tmp_path):
    (tmp_path / "café").mkdir()
    (tmp_path / "café" / "0001.wav").write_text("existing")
    chip.enqueue_samples(np.arange(500_000).astype(np.int16))
    with open_virtual_port(chip) as path:
        options = ("--port", path, "--out", tmp_path, "--count", 2, "--seconds", 0.02)
        assert run_command("data", "record", "café", *options) == 0
        assert run_command("data", "record", "../up", *options) == 2
    assert (tmp_path / "café" / "0001.wav").read_text() == "existing"
    for name in ("0002.wav", "0003.wav"):
        samples, rate = soundfile.read(tmp_path / "café" / name, dtype="int16")
        assert (rate, len(samples), set(np.diff(samples))) == (16_000, 320, {1})
