"""Simulated hardware must match the golden model."""

import numpy as np
import pytest
import soundfile

from kshw.errors import CheckError
from kshw.flow.simulation.simulator import GATES, RTL, Simulation, compile_simulator
from tests.small_models import CHANGE, FRONTEND, generate_two_tones

pytestmark = pytest.mark.slow

PORTS = """module kshw (input clk, rst, i__valid, o__ready, input [7:0] i__payload,
    output i__ready, output reg o__valid, output reg [15:0] o__payload);
  assign i__ready = 1;
  always @(posedge clk) o__valid <= i__valid;
"""
HISTOGRAM = f"""{PORTS}
  reg [15:0] counts [0:255];
  reg [7:0] offset = 77;
  integer k;
  initial for (k = 0; k < 256; k = k + 1) counts[k] = 3 * k;
  always @(posedge clk) if (i__valid) begin
    counts[i__payload] <= counts[i__payload] + 1;
    o__payload <= counts[i__payload] + offset;
    offset <= 0;
  end
endmodule"""


def test_rtl_runs_each_file_from_reset(run_records, save_model, tmp_path):
    files = [tmp_path / name for name in ("long.wav", "empty.wav", "short.wav")]
    for path, samples in zip(
        files,
        (generate_two_tones(1500), generate_two_tones(1)[:9], generate_two_tones(11)),
        strict=True,
    ):
        soundfile.write(path, samples, FRONTEND.sample_rate)
    model = save_model(CHANGE)
    for options in [], ["--frames"]:
        golden = run_records(model, *files, *options)
        assert len({record["label"] for record in golden}) >= 2
        assert run_records(model, *files, *options, "--on", "rtl") == golden


def test_vector_model_netlist_matches_golden_model(run_records, tmp_path, edges_path):
    table = tmp_path / "windows.csv"
    rows = np.random.default_rng(0).integers(0, 256, (200, 10))
    np.savetxt(table, rows, "%d", ",", header="a,b,c,d,e,f,g,h,i,label", comments="")
    golden = run_records(edges_path, table, "--frames")
    assert {record["label"] for record in golden} == {"horizontal", "vertical", None}
    assert run_records(edges_path, table, "--frames", "--on", "netlist") == golden


def test_vowel_scores_match_in_golden_model_cocotb_and_netlist(
    run_cli, run_records, real_data, tmp_path
):
    files = [tmp_path / name for name in ("m14iy.flac", "w01ah.flac")]
    for path in files:
        samples, rate = soundfile.read(real_data / "vowels" / "audio" / path.name, dtype="int16")
        soundfile.write(path, samples[len(samples) // 4 : len(samples) // 2], rate)
    golden = run_records("vowel", *files, "--frames")
    assert {record["label"] for record in golden} >= {"aa", "iy"}
    assert run_records("vowel", *files, "--frames", "--on", "netlist") == golden
    frames = sum(record["file"] == str(files[0]) for record in golden)
    assert f": {2 * frames} values" in run_cli("verify", "vowel", files[0])


@pytest.mark.parametrize("backend", [RTL, GATES], ids=["rtl", "gates"])
def test_simulator_models_initial_values_and_clock_edges(backend):
    inputs = np.random.default_rng(0).integers(0, 256, 500).tolist()
    expected = [3 * item + inputs[:index].count(item) for index, item in enumerate(inputs)]
    expected[0] += 77
    simulation = Simulation(compile_simulator(HISTOGRAM, "kshw", backend))
    simulation.enqueue_inputs(inputs)
    assert simulation.run_cycles(1000).tolist() == expected


def test_netlist_with_second_clock_is_rejected():
    verilog = PORTS + "always @(posedge rst) o__payload <= i__payload; endmodule"
    with pytest.raises(CheckError, match="outside the clk domain"):
        compile_simulator(verilog, "kshw", GATES)
