"""The processor's optional int8 network unit."""
