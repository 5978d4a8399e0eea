"""The host driver for a board that is connected by a serial port."""
