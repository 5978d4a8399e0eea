"""The JSON files that carry a job into the simulator process, and its result back."""

import json
from pathlib import Path
from typing import Any

JOB_FILE = "job.json"
RESULT_FILE = "result.json"


def read_job() -> Any:
    return json.loads(Path(JOB_FILE).read_text())


def write_result(result: Any) -> None:
    Path(RESULT_FILE).write_text(json.dumps(result))
