"""Resource and cycle estimates without synthesis, in one module for each hardware block."""
