"""A text level meter for the microphone."""

from kshw.flow.live.monitor import Level

FLOOR_DB = -90
BAR_WIDTH = 30


def format_meter(level: Level) -> str:
    filled = round(BAR_WIDTH * (1 - min(max(level.peak_db, FLOOR_DB), 0) / FLOOR_DB))
    return f"[{'#' * filled:<{BAR_WIDTH}}] {level.peak_db:4.0f} dBFS"
