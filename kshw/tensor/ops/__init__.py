"""The operations of the tensor IR, one per module."""
