"""Reading and writing model files, within a size limit."""

from pathlib import Path

from kshw.errors import InputError
from kshw.files import OutputKind, write_output
from kshw.model.definition import ModelDefinition
from kshw.model.schema import format_model, parse_definition

MAX_FILE_BYTES = 2_000_000


def read_model_text(path: Path) -> str:
    """Raises OSError if `path` cannot be read."""
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"the file exceeds the limit of {MAX_FILE_BYTES} bytes for a model")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("a model file must be TOML, saved as UTF-8") from None


MODEL_FILE = OutputKind("a kshw model", lambda path: bool(parse_definition(read_model_text(path))))


def save_model(model: ModelDefinition, path: Path) -> None:
    """Write `model` atomically. An existing file must be empty or hold a kshw model."""
    content = format_model(model).encode()
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path}: the model exceeds the limit of {MAX_FILE_BYTES} bytes")
    write_output(path, content, MODEL_FILE)
