"""Decompiles an iCE40UP5K bitstream to Verilog, with IceStorm."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from kshw.errors import CheckError, InputError
from kshw.flow.tools.toolchain import make_temporary_directory, run_tool
from kshw.flow.tools.verilog import TOP
from kshw.processes import run_process

# A wire or a configuration bit: its tile's x and y, and its name within the tile.
Location = tuple[int, int, str]

CHIP_DATABASES = ("share/fpga-icestorm/chipdb/chipdb-5k.txt", "share/icebox/chipdb-5k.txt")
PRIMITIVES = {"MAC16": "SB_MAC16", "SPRAM": "SB_SPRAM256KA"}
OUTPUT_PORTS = ("O", "CO", "DATAOUT")
CONFIGURATION_COLUMN = 7


def find_icestorm() -> tuple[str, Path]:
    """Return the paths of IceStorm's decompiler and of its UP5K chip database."""
    if program := shutil.which("icebox_vlog"):
        for database in CHIP_DATABASES:
            if (path := Path(program).parents[1] / database).exists():
                return program, path
    raise InputError(
        "simulating a bitstream needs IceStorm (apt install fpga-icestorm fpga-icestorm-chipdb)"
    )


def unpack_bitstream(
    bitstream: bytes, inputs: Mapping[str, str], outputs: Mapping[str, str]
) -> str:
    """Return the bitstream as module `kshw`. `inputs` and `outputs` map ports to SG48 pins."""
    program, database = find_icestorm()
    with make_temporary_directory() as directory:
        (directory / "chip.bin").write_bytes(bitstream)
        run_tool("iceunpack", ["chip.bin", "chip.asc"], directory)
        tiles = _read_tiles((directory / "chip.asc").read_text("ascii"))
        command = [program, "-l", "-d", "sg48", "chip.asc"]
        process = run_process(command, directory)
    if process.returncode:
        raise CheckError(f"icebox_vlog failed: {process.stderr.strip().splitlines()[-1]}")

    nets = _read_nets(process.stdout)
    _, _, body = process.stdout.partition(");")
    body, _, _ = body.rpartition("endmodule")
    ports = [*(f"input {name}" for name in inputs), *(f"output {name}" for name in outputs)]
    return "\n".join(
        [
            f"module {TOP} ({', '.join(ports)});",
            re.sub(r"(?m)^(//|/\* DSP).*\n", "", body),
            *(f"assign pin_{pin} = {name};" for name, pin in inputs.items()),
            *(f"assign {name} = pin_{pin};" for name, pin in outputs.items()),
            *_instantiate_hard_blocks(database, tiles, nets),
            "endmodule\n",
        ]
    )


def _read_tiles(asc: str) -> dict[tuple[int, int], list[str]]:
    matches = re.findall(r"\.\w+_tile (\d+) (\d+)\n([01\n]+)", asc)
    return {(int(x), int(y)): rows.split() for x, y, rows in matches}


def _read_nets(verilog: str) -> dict[Location, str]:
    """icebox_vlog lists each net's wires in comments after its declaration."""
    return {
        (int(x), int(y), wire): net
        for net, comments in re.findall(r"(?m)^(?:wire|reg) (\w+).*\n((?:// .*\n)+)", verilog)
        for x, y, wire in re.findall(r"\((\d+), (\d+), '(.+)'\)", comments)
    }


def _instantiate_hard_blocks(
    database: Path, tiles: Mapping[tuple[int, int], list[str]], nets: Mapping[Location, str]
) -> Iterator[str]:
    """Yield instances of the DSPs and SPRAMs in use, which icebox_vlog omits."""

    def get_config_bit(x: int, y: int, name: str) -> str:
        row = int(name.removeprefix("CBIT_")) ^ 1
        return tiles[x, y][row][CONFIGURATION_COLUMN]

    for index, (site_type, members) in enumerate(_read_sites(database)):
        output_locations = [location for name in OUTPUT_PORTS for location in members.get(name, [])]
        if not any(location in nets for location in output_locations):
            continue
        parameters, ports = [], []
        for name, locations in members.items():
            if not locations[0][2].startswith("CBIT_"):
                unrouted = "1'b1" if name == "CE" else "1'b0"
                wires = []
                for bit, location in enumerate(locations):
                    if name in OUTPUT_PORTS:
                        unrouted = f"open_{index}_{name}_{bit}"
                        yield f"wire {unrouted};"
                    wires.append(nets.get(location, unrouted))
                ports.append(f".{name}({{{', '.join(wires)}}})")
            elif site_type == "MAC16":
                parameters.append(
                    f".{name}('b{''.join(get_config_bit(*location) for location in locations)})"
                )
            elif get_config_bit(*locations[0]) == "0":
                raise CheckError("the bitstream reads an SPRAM that it does not enable")
        instance = f"hard_{index} ({', '.join(ports)})"
        yield f"{PRIMITIVES[site_type]} #({', '.join(parameters)}) {instance};"


def _read_sites(database: Path) -> Iterator[tuple[str, dict[str, list[Location]]]]:
    """Yield each site's type, and the locations of its ports and parameters, MSB first."""
    pattern = rf"\.extra_cell [\d ]+ ({'|'.join(PRIMITIVES)})\n((?:.+\n)+)"
    for site_type, lines in re.findall(pattern, database.read_text("ascii")):
        matches = re.findall(r"(?m)^(\w+?)(?:_(\d+))? (\d+) (\d+) (\S+)$", lines)
        members = defaultdict(list)
        for name, _, x, y, wire in sorted(matches, key=lambda entry: -int(entry[1] or 0)):
            members[name].append((int(x), int(y), wire))
        yield site_type, members
