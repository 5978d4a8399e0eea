"""Parameters that the golden model, the hardware and the resource estimates share."""
