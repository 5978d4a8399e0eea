"""Chips with int8 layers: booting from flash, loading by UART and by bus, and verification."""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from kshw import tensor
from kshw.boards import load_board
from kshw.compiler.driver import compile_chip, compile_model
from kshw.compiler.load_image import create_boot_image, create_load_packet
from kshw.errors import CheckError
from kshw.flow.designs import make_core_design
from kshw.flow.export import export
from kshw.flow.live import connection, protocol
from kshw.flow.live.listener import Listener
from kshw.flow.live.loading import find_incompatibility
from kshw.flow.simulation.chip_runtime import create_microphone_runtime, load_bitstream
from kshw.flow.simulation.harness import create_simulated_chip, open_virtual_port
from kshw.flow.simulation.simulator import Simulation, compile_simulator
from kshw.flow.tools.verilog import to_verilog
from kshw.flow.verification import Verification
from kshw.golden.chip import GoldenChip
from kshw.hdl.chip.description import Descriptor, encode_descriptor
from kshw.hdl.chip.system import Chip
from kshw.model import Argmax, Model
from kshw.sim.paths import SOURCE_DIRECTORY
from kshw.spec.family import ICE40, PORTABLE
from kshw.spec.flash_image import (
    BOOT_IMAGE_ADDRESS,
    count_boot_cycles,
    encode_boot_image,
    join_flash_image,
)
from kshw.spec.protocol import Request
from tests.small_models import FRONTEND, generate_two_tones
from tests.tensor.random_networks import SOURCE, create_dense, draw_requantizer

pytestmark = pytest.mark.slow

SPEC = replace(load_board("icebreaker").spec(), startup_scale=1 / 16)
AUDIO = generate_two_tones(12)
HEARTBEAT_CYCLES = 48 << 15
FRAME_CYCLES = round(SPEC.clock_hz * FRONTEND.hop_seconds)


def make_model(seed, hidden_count=6, source=FRONTEND):
    rng = np.random.default_rng(seed)
    layers = {
        "features": tensor.QuantizedMultiply(
            "s", [1], 0, **draw_requantizer(rng, 0.5, 1, "single")
        ),
        "frames": tensor.Window("features", 3, 2),
        "hidden": create_dense(rng, "frames", (3, 1, source.size), hidden_count),
        "logits": create_dense(rng, "hidden", (1, 1, hidden_count), 2),
    }
    return Model(source, Argmax({"first": "logits[0]", "second": "logits[1]"}), layers=layers)


MODEL, VECTOR_MODEL = make_model(0), make_model(0, source=SOURCE)


def compile_for_ice40(model, serial="full"):
    return compile_chip(model, replace(SPEC, serial=serial), family=ICE40, lanes=2)


@pytest.fixture(scope="module")
def power_up():
    """Returns a function that powers up a chip with a boot image, by default its own."""
    chips = {}

    def power_up_chip(boot_image=None, serial="full"):
        compiled = compile_for_ice40(MODEL, serial)
        if serial not in chips:
            chips[serial] = create_simulated_chip(to_verilog(Chip(compiled)), compiled)
        boot_image = create_boot_image(compiled.core) if boot_image is None else boot_image
        chips[serial].flash_image = join_flash_image(b"", boot_image)
        chips[serial].power_cycle()
        return chips[serial]

    return power_up_chip


def assert_matches_golden_model(model, blocks):
    blocks, expected = list(blocks), GoldenChip(model).push(AUDIO)
    assert len(np.unique(expected.margins)) > 4
    for field in ("margins", "labels", "fired"):
        actual = np.concatenate([getattr(block, field) for block in blocks])
        np.testing.assert_array_equal(actual, getattr(expected, field))


@pytest.mark.parametrize("serial", ["full", "results"])
def test_chip_boots_from_flash_and_matches_golden_model(power_up, serial):
    runtime = create_microphone_runtime(MODEL, power_up(serial=serial))
    assert_matches_golden_model(MODEL, runtime([AUDIO]))


def generate_invalid_boot_images():
    core = compile_for_ice40(MODEL).core
    image, rng = create_boot_image(core), np.random.default_rng(0)
    yield from (b"", bytes(len(image)), image[:-3], image[: len(image) // 2] + bytes(300))
    for index in (0, *rng.integers(len(image), size=3).tolist(), len(image) - 4, len(image) - 1):
        yield image[:index] + bytes([image[index] ^ 0x80]) + image[index + 1 :]
    # These have a valid CRC: a missing weight, no LENGTH, and no LOAD.
    words = create_load_packet(core.program, core.processor_config, 0)
    assert words[-1][0] == Request.LENGTH
    yield from map(encode_boot_image, (words[:-2] + words[-1:], words[:-1], words[1:]))


def test_invalid_flash_never_classifies_and_lights_both_leds(power_up):
    for image in generate_invalid_boot_images():
        chip = power_up(image, "results")
        received = chip.exchange_bytes(b"", 8 * FRAME_CYCLES)
        assert (received, chip.leds) == (b"", (1, 1))


def test_flash_is_powered_down_within_the_boot_time(power_up):
    image = create_boot_image(compile_for_ice40(MODEL).core)
    chip = power_up(image[:-1] + bytes([image[-1] ^ 1]), "results")
    chip.exchange_bytes(b"", count_boot_cycles(image, SPEC.clock_hz))
    assert chip.leds == (1, 1)


def test_blank_flash_sends_halted_status_unprompted(power_up):
    received = power_up(b"", "results").exchange_bytes(b"", HEARTBEAT_CYCLES + FRAME_CYCLES)
    (packet,) = protocol.PacketReader().push(received)
    assert packet.halted
    assert packet.label is None


def test_listen_reports_blank_flash_and_loads_the_model(power_up, monkeypatch):
    monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 30.0)
    chip, warnings = power_up(b""), []
    chip.exchange_bytes(b"", FRAME_CYCLES)
    with open_virtual_port(chip) as path:
        listener = Listener(MODEL, path, SPEC.baud, lambda level: None, warnings.append)
        assert len(list(listener.read_steps(MODEL.step_seconds))) == 1
    assert "flash is blank or corrupt" in warnings[0]


def test_listen_fails_on_blank_flash_of_transmit_only_chip(power_up, monkeypatch):
    def time_out(self):
        raise connection.ChipTimeoutError

    monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 30.0)
    monkeypatch.setattr(connection.SerialConnection, "read_descriptor", time_out)
    with open_virtual_port(power_up(b"", "results")) as path:
        listener = Listener(MODEL, path, SPEC.baud, print, print)
        with pytest.raises(CheckError, match=r"blank or corrupt.*kshw flash"):
            list(listener.read_steps(1))


def test_load_replaces_the_weights(power_up, kshw, save_model, monkeypatch):
    monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 30.0)
    chip, other_model = power_up(), make_model(1, hidden_count=9)
    chip.exchange_bytes(b"", 4 * FRAME_CYCLES)
    with open_virtual_port(chip) as path:
        status, _, error = kshw("load", save_model(other_model), "--port", path)
    assert status == 0, error
    content = protocol.encode_serial_audio(AUDIO, SPEC.baud, FRONTEND.sample_rate)
    chip.exchange_bytes(content[:12], 1000)
    received = chip.exchange_bytes(content[12:], 14 * FRAME_CYCLES)
    packets = protocol.PacketReader().push(received)
    assert_matches_golden_model(other_model, [protocol.to_steps(packets)])


def test_load_refuses_another_window_or_too_many_weights():
    descriptor = Descriptor(encode_descriptor(compile_for_ice40(MODEL).core, True))
    windowed_model = make_model(0, source=replace(FRONTEND, window_size=48))
    assert "window_size" in find_incompatibility(windowed_model, descriptor)
    assert "weight words" in find_incompatibility(make_model(0, 400), descriptor)
    descriptor = Descriptor(encode_descriptor(compile_for_ice40(windowed_model).core, True))
    assert find_incompatibility(windowed_model, descriptor) is None
    assert "window_size" in find_incompatibility(MODEL, descriptor)


def test_flash_model_enforces_power_down_and_wake_up_time():
    verilog = """
        module pins(input clk, rst, input [2:0] i__payload, input i__valid, output i__ready,
                    output o__payload, output o__valid, input o__ready);
          assign {i__ready, o__valid} = 2'b11;
          flash flash (.clk(clk), .cs_n(!i__payload[2]), .sck(i__payload[1]), .copi(i__payload[0]),
                       .data(8'd0), .protocol_error(o__payload));
        endmodule
    """
    library = compile_simulator(verilog + (SOURCE_DIRECTORY / "flash.v").read_text(), "pins")

    def encode_command(value, bit_count=8):
        bits = map(int, f"{value:0{bit_count}b}")
        return [state | bit for bit in bits for state in (0b100, 0b110)] + [0b100]

    def has_error(states):
        simulation = Simulation(library)
        simulation.enqueue_inputs([*states, 0])
        return simulation.run_cycles(len(states) + 4)[-1]

    wake, sleep, read = encode_command(0xAB), encode_command(0xB9), encode_command(0x03 << 24, 32)
    three_microseconds = [0] * 37
    assert not has_error(three_microseconds + wake + three_microseconds + read + [0] + sleep)
    assert has_error(three_microseconds + read)
    assert has_error(three_microseconds + wake + three_microseconds[:30] + read)
    assert has_error(three_microseconds + encode_command(0xAB << 1, 9))
    assert has_error(wake)


@pytest.mark.parametrize("family", [ICE40, PORTABLE], ids=["spram", "block_ram"])
def test_exported_testbench_passes(tmp_path, family):
    """With SPRAM, the testbench first loads the weights by AXI4-Lite."""
    inputs = np.random.default_rng(0).integers(-128, 128, (4, SOURCE.size))
    paths = export(
        make_core_design(VECTOR_MODEL, family=family, control=True, inputs=inputs), tmp_path
    )
    sources = [path for path in paths if path.suffix == ".v"]
    subprocess.run(["iverilog", "-o", "bench", *sources], cwd=tmp_path, check=True)

    def run_testbench():
        return subprocess.run(["vvp", "bench"], cwd=tmp_path, capture_output=True, text=True).stdout

    assert "PASS" in run_testbench()
    if family is ICE40:
        lines = (tmp_path / "kshw_program.hex").read_text().split()
        lines[-3] = f"{int(lines[-3], 16) ^ 1:x}"
        (tmp_path / "kshw_program.hex").write_text("\n".join(lines))
        assert "register 00 gave SLVERR" in run_testbench()


def test_verify_preloads_the_weights_of_a_vector_model():
    assert compile_model(VECTOR_MODEL, family=ICE40).loads_weights
    (result,) = Verification(VECTOR_MODEL)
    assert result.value_count >= 8 * len(VECTOR_MODEL.classes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["build", "--board", "upduino3"], "cannot read this model's weights from flash"),
        (["build", "--lanes", "3"], "lanes"),
        (["export", "--family", "ice40", "--out", "core"], "add --control"),
    ],
)
def test_unsupported_options_are_refused(kshw, save_model, arguments, message):
    status, _, error = kshw(arguments[0], save_model(MODEL), *arguments[1:])
    assert (status, message in " ".join(error.split())) == (2, True), error


@pytest.mark.skipif(not shutil.which("icebox_vlog"), reason="IceStorm is not installed")
def test_flashed_bitstream_boots_and_matches_golden_model(
    run_cli, save_model, tmp_path, monkeypatch
):
    run_cli("build", save_model(MODEL), "--lanes", "2")
    report = json.loads((tmp_path / "rtl_out/report.json").read_text())
    program = compile_for_ice40(MODEL).core.program
    assert report["weight_bytes"] == 2 * len(program.weights)
    assert report["cycles_per_inference"] == program.network.cycles
    assert report["spram"] >= 2

    (tmp_path / "iceprog").write_text('#!/bin/sh\ncp "$1" written.bin\n')
    (tmp_path / "iceprog").chmod(0o755)
    monkeypatch.setenv("PATH", os.fspath(tmp_path), prepend=os.pathsep)
    run_cli("flash")
    chip = load_bitstream(tmp_path / "rtl_out")
    chip.flash_image = (tmp_path / "written.bin").read_bytes()
    assert len(chip.flash_image) > BOOT_IMAGE_ADDRESS + report["weight_bytes"]
    assert_matches_golden_model(MODEL, create_microphone_runtime(MODEL, chip)([AUDIO]))
