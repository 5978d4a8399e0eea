"""The neural trainer of the KS word network, the CNN and the frame classifier."""
