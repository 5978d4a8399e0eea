"""The locations of the benchmarks' inputs and output."""

import os
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
RESULTS_PAGE = CHECKOUT / "docs" / "results.md"
GRAMMAR_DIRECTORY = CHECKOUT / "examples" / "grammars"
DATA_DIRECTORY = Path(os.environ.get("KSHW_DATA", CHECKOUT.parent / "shared" / "data"))
"""The data sets, in the layout that docs/results.md describes."""
CORPUS_DIRECTORY = Path(os.environ.get("KSHW_CORPORA", CHECKOUT.parent / "corpora"))
MODEL_DIRECTORY = DATA_DIRECTORY / "models"
