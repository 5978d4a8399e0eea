"""The iCE40 UltraPlus constant-current LED driver, SB_RGBA_DRV."""

from collections.abc import Mapping

from amaranth.hdl import Const, Instance, Value

RGB_CHANNEL_COUNT = 3


def create_led_driver(channels: Mapping[int, tuple[Value, Value]]) -> Instance:
    """`channels` maps a channel to its active-high enable and its pad, which then sinks 2 mA."""
    connections: dict[str, object] = {
        f"i_RGB{channel}PWM": Const(0) for channel in range(RGB_CHANNEL_COUNT)
    }
    for channel, (enable, pad) in channels.items():
        # In half-current mode, each set bit adds 2 mA.
        connections[f"p_RGB{channel}_CURRENT"] = "0b000001"
        connections[f"i_RGB{channel}PWM"] = enable
        connections[f"o_RGB{channel}"] = pad
    return Instance(
        "SB_RGBA_DRV", p_CURRENT_MODE="0b1", i_CURREN=Const(1), i_RGBLEDEN=Const(1), **connections
    )
