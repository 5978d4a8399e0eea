"""Tool commands and file names for each FPGA family."""

from typing import NamedTuple

from kshw.spec.family import ECP5, GOWIN, ICE40, ICE40_HX, PORTABLE


class ToolchainConfig(NamedTuple):
    """Commands are format strings. `resource_keys` are nextpnr's names for logic cells, DSPs and
    block RAMs. `extra` is the optional dependency group that installs the tools."""

    synth_command: str
    nextpnr_command: str
    output_option: str
    pack_command: str
    bitstream: str
    resource_keys: tuple[str, str, str]
    extra: str = ""
    estimate_margin: float = 2.0
    """Ratio of estimate to capacity above which synthesis is not attempted. The estimate is
    calibrated on the iCE40, so other families get a wide margin."""


ICE40_TOOLCHAIN = ToolchainConfig(
    # A clock enable for a single flip-flop would cost an extra cell. The design instantiates its
    # DSPs, which -dsp would replace by combinational ones.
    synth_command="synth_ice40 -dffe_min_ce_use 2",
    nextpnr_command="nextpnr-ice40 --{selector} --package {package} --pcf pins.txt",
    output_option="--asc",
    pack_command="icepack routed kshw.bin",
    bitstream="kshw.bin",
    resource_keys=("ICESTORM_LC", "ICESTORM_DSP", "ICESTORM_RAM"),
    # Overestimates are at most 7% in `benchmarks estimates`, and tested to 20% for a decoder.
    estimate_margin=1.3,
)
ECP5_TOOLCHAIN = ToolchainConfig(
    synth_command="synth_ecp5",
    nextpnr_command="nextpnr-ecp5 --{selector} --package {package} --lpf pins.txt",
    output_option="--textcfg",
    pack_command="ecppack --compress routed kshw.bit",
    bitstream="kshw.bit",
    resource_keys=("TRELLIS_COMB", "MULT18X18D", "DP16KD"),
    extra="ecp5",
)
GOWIN_TOOLCHAIN = ToolchainConfig(
    synth_command="synth_gowin -family gw1n",
    nextpnr_command="nextpnr-himbaechel-gowin --device {device}{package} --vopt family={selector} "
    "--vopt cst=pins.txt",
    output_option="--write",
    pack_command="gowin_pack --device {selector} --output kshw.fs routed",
    bitstream="kshw.fs",
    resource_keys=("LUT4", "MULT18X18", "BSRAM"),
    extra="gowin",
)
TOOLCHAINS = {
    PORTABLE: ICE40_TOOLCHAIN._replace(synth_command=f"{ICE40_TOOLCHAIN.synth_command} -dsp"),
    ICE40: ICE40_TOOLCHAIN,
    ICE40_HX: ICE40_TOOLCHAIN,
    ECP5: ECP5_TOOLCHAIN,
    GOWIN: GOWIN_TOOLCHAIN,
}
