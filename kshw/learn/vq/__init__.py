"""Vector quantisation: classification by minimum total codebook distortion."""
