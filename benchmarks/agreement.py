"""The RTL of the bundled `digits` model against its golden model, on the whole test split."""

import numpy as np

from benchmarks.tables import print_table
from benchmarks.tasks import TASKS
from kshw.flow.run import read_input, start_backend
from kshw.golden.results import iter_events
from kshw.model import load_model


def main() -> None:
    model, paths = load_model("digits"), sorted(TASKS["digits"].get_path("test").glob("*/*"))
    event_count = event_mismatches = margin_count = margin_mismatches = 0
    with start_backend(model, "golden") as golden, start_backend(model, "rtl") as rtl:
        for path in paths:
            runs = [list(backend(read_input(model, path, flush=True))) for backend in (golden, rtl)]
            expected, actual = (np.concatenate([steps.margins for steps in run]) for run in runs)
            margin_count += expected.size
            margin_mismatches += int((expected != actual).sum())
            expected_events, actual_events = (set(iter_events(model, run)) for run in runs)
            event_count += len(expected_events)
            event_mismatches += len(expected_events ^ actual_events)
    header = ["Files", "Events", "Event mismatches", "Margins", "Margin mismatches"]
    row = [len(paths), event_count, event_mismatches, margin_count, margin_mismatches]
    print_table(header, [row])
