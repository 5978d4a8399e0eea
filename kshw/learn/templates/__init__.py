"""Template training, shared by vector quantisation and geometric distance."""
