"""Loading models from files, from text and by bundled name."""

from pathlib import Path

from kshw.errors import InputError
from kshw.model.file import read_model_text
from kshw.model.model import Model
from kshw.model.schema import parse_definition

BUNDLED_DIRECTORY = Path(__file__).with_name("bundled")
DEFAULT_MODEL = "yes-no"


def list_bundled_models() -> list[str]:
    return sorted(path.stem for path in BUNDLED_DIRECTORY.glob("*.toml"))


def load_model(name: str | Path) -> Model:
    """Open a model file, or the bundled model of that name if there is no such file."""
    path = Path(name)
    try:
        if not path.is_file() and str(name) in list_bundled_models():
            path = BUNDLED_DIRECTORY / f"{name}.toml"
        return parse_model(read_model_text(path))
    except FileNotFoundError:
        bundled = ", ".join(list_bundled_models())
        raise InputError(f"{name}: no such file, and no such bundled model ({bundled})") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def parse_model(text: str) -> Model:
    return Model(**vars(parse_definition(text)))
