"""The parallel back end's compiler: from a graph to a circuit of two-input gates."""
