"""Top modules with AXI4-Stream and AXI4-Lite ports."""
