import os

import pytest
import serial

from kshw.flow.live.connection import open_connection


def test_open_connection_never_asserts_dtr_or_rts(monkeypatch):
    # A pseudo-terminal has no modem lines, so record what pyserial would apply to them.
    levels = []
    monkeypatch.setattr(
        serial.Serial, "_update_dtr_state", lambda port: levels.append(("dtr", port.dtr))
    )
    monkeypatch.setattr(
        serial.Serial, "_update_rts_state", lambda port: levels.append(("rts", port.rts))
    )
    controller, terminal = os.openpty()
    try:
        with open_connection(os.ttyname(terminal), 3_000_000):
            assert levels == [("dtr", False), ("rts", False)]
    finally:
        os.close(controller)
        os.close(terminal)


def test_missing_port_gives_one_line_error(kshw):
    status, _, err = kshw("load", "vowel", "--port", "missing")
    assert (status, err.count("\n")) == (2, 1)
    assert "cannot open missing" in err


@pytest.mark.parametrize("existing", ["data", "data/yes"])
def test_record_checks_output_path_before_opening_port(kshw, tmp_path, existing):
    path = tmp_path / existing
    path.parent.mkdir(exist_ok=True)
    path.write_text("user content")
    status, _, err = kshw("data", "record", "yes", "--port", "missing", "--out", "data")
    assert (status, path.read_text()) == (2, "user content")
    assert "is not a directory" in err
