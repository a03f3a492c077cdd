"""Read a study from TOML, following `extends`."""

import dataclasses
import difflib
import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from radio_assets.errors import SettingError
from radio_assets.study.settings import Study

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).resolve().parent.glob("*.toml"))}

# Setting the first of these replaces the thing itself, so what described the old one goes too.
_REPLACES = {
    "file": ("dataset", "split", "revision", "column"),
    "dataset": ("file", "split", "revision", "column"),
    "model": ("revision",),
}


def locate(reference: str, beside: Path = Path()) -> Path:
    """The file that a built-in name or a path stands for."""
    path = BUILT_IN.get(reference) or beside / Path(reference).expanduser()
    if not path.is_file():
        raise SettingError(
            f'There is no study "{reference}". Give a TOML file, or one of: {", ".join(BUILT_IN)}.'
        )
    return path.resolve()


def load_study(path: Path) -> Study:
    settings = _read(path, ())
    try:
        study = Study.model_validate(settings)
    except ValidationError as error:
        problems = "; ".join(map(_explain, error.errors()))
        raise SettingError(f"{path.name}: {problems}") from None
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", study.name):
        raise SettingError(
            f'{path.name}: name "{study.name}" must be up to 64 of a-z, 0-9, _ and -.'
        )
    if BUILT_IN.get(study.name, path) != path:
        raise SettingError(
            f'{path.name}: "{study.name}" is a built-in study. Rename the file, or set name.'
        )
    return study


def _read(path: Path, descendants: tuple[Path, ...]) -> dict[str, Any]:
    if path in descendants:
        raise SettingError(f"{path.name} extends itself.")
    try:
        own = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise SettingError(f"Cannot read {path} as TOML: {error}.") from error

    parent = own.pop("extends", None)
    merged = _read(locate(str(parent), path.parent), (*descendants, path)) if parent else {}
    merged["name"] = re.sub(r"[^a-z0-9_-]+", "_", path.stem.lower()).strip("_-")
    merged["description"] = f"Extends {parent}." if parent else ""
    for name, section in own.items():
        if isinstance(section, dict) and isinstance(inherited := merged.get(name, {}), dict):
            dropped = {old for new in section for old in _REPLACES.get(new, ())}
            section = {
                **{
                    setting: value for setting, value in inherited.items() if setting not in dropped
                },
                **{
                    setting: _settle(name, setting, value, path)
                    for setting, value in section.items()
                },
            }
        merged[name] = section
    return merged


def _settle(section: str, setting: str, value: Any, path: Path) -> Any:
    """Paths count from the file that names them, not from wherever Radio runs."""
    # pydantic would read true as 1.
    if any(isinstance(each, bool) for each in (value if isinstance(value, list) else [value])):
        raise SettingError(f"{path.name}: {section}.{setting} cannot be true or false.")
    if setting in ("file", "model") and isinstance(value, str):
        local = path.parent / Path(value).expanduser()
        if setting == "file" or local.is_dir() or value.startswith((".", "~")):
            return str(local.resolve())
    return value


def _explain(problem: Any) -> str:
    place = [str(part) for part in problem["loc"]]
    name = ".".join(place)
    if problem["type"] == "missing":
        return f"{name} is missing"
    if problem["type"] == "value_error":
        return f"in [{name}], {problem['ctx']['error']}"
    if problem["type"] not in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"{name}: {problem['msg'].lower()}, not {problem['input']!r}"
    if len(place) == 1:
        known = [*Study.model_fields, "extends"]
    else:
        section: Any = Study.model_fields[place[0]].annotation
        known = [field.name for field in dataclasses.fields(section)]
    close = difflib.get_close_matches(place[-1].lower(), known, n=1)
    hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"
    return f"{name} is not a setting ({hint})"
