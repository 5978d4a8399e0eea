"""A frame classifier whose labels feed a grammar."""
