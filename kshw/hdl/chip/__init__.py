"""The top-level system: the core with its microphone, UART, LEDs and output pins."""
