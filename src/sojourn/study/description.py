"""A study as people write it in TOML: `Study`'s arguments, with a table for each truth."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sojourn.errors import SojournError, unknown
from sojourn.io.reading import read_table
from sojourn.model.description import described_model, described_spec, dotted, read_model, read_toml
from sojourn.model.parameterised import Parameterised
from sojourn.study.distinctiveness import with_distinctiveness

_SETTINGS = (
    *("truths", "lengths", "replications", "estimator", "seed", "sequences"),
    *("missing", "covariates", "model", "same_data", "defaults"),
)


def read_study(path: str | Path) -> tuple[dict[str, Any], list[Path]]:
    """`Study`'s arguments, with models as the layers below the API hold them; and the files that were read."""
    settings, files = read_toml(path), [Path(path)]
    for name in settings.keys() - _SETTINGS:
        raise unknown("study setting", name, _SETTINGS)
    if "truths" not in settings:
        raise SojournError(
            f"The study in {path} needs a model to simulate from, in a table such as [truths.clear]."
        )

    def beside(name: Any) -> Path:
        files.append(Path(path).parent / str(name))
        return files[-1]

    defaults, truths = _table("defaults", settings.pop("defaults", {})), {}
    sizes = {"lengths": settings.get("lengths", []), "sequences": settings.get("sequences", 1)}
    by_truth: dict[str, dict[str, Any]] = {size: {} for size in sizes}
    for name, own in _table("truths", settings["truths"]).items():
        own = {"file": own} if isinstance(own, str) else _table(f"truths.{name}", own)
        for size, common in sizes.items():
            by_truth[size][name] = own.pop(size, common)
        try:
            truths[name] = _truth(own, defaults, beside(own.pop("file")) if "file" in own else None)
        except SojournError as error:
            raise SojournError(f"In the truth {name!r}: {error}") from error
    if isinstance(settings.get("covariates"), str):
        settings["covariates"] = read_table(beside(settings["covariates"]))
    if "model" in settings:
        settings["model"] = described_spec(_table("model", settings["model"]))
    return settings | by_truth | {"truths": truths}, files


def _table(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise SojournError(f"{name} must be a table, which begins with the line [{name}].")
    return dict(value)


def _truth(own: dict[str, Any], defaults: dict[str, Any], file: Path | None) -> Parameterised:
    distinctiveness = own.pop("distinctiveness", defaults.get("distinctiveness"))
    if file is not None and own:
        raise SojournError(
            f"A model from a file takes no other setting than distinctiveness, not {next(iter(own))}."
        )
    common, special = (dotted(_table("parameters", part.get("parameters", {}))) for part in (defaults, own))
    settings = {name: value for name, value in (defaults | own).items() if name != "distinctiveness"}
    model = read_model(file) if file else described_model(settings | {"parameters": common | special})
    return model if distinctiveness is None else with_distinctiveness(model, distinctiveness)
