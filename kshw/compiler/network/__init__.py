"""The compiler for the processor's optional int8 network unit."""
