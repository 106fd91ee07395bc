"""A study's directory: study.json describes it, and replications/ has a folder of small files for each scenario.

Every file is written whole or not at all, and a replication is never written again.
"""

import hashlib
import io
import json
import os
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from sojourn.errors import SojournError
from sojourn.io.files import PathLike, expanded, write_atomically
from sojourn.model.parameterised import Parameterised
from sojourn.study.design import StudyDesign, from_document, to_document
from sojourn.study.entries import Entries
from sojourn.study.records import Records
from sojourn.study.scenario import Scenario

FORMAT, VERSION = "sojourn study", 1
MANIFEST, REPLICATIONS = "study.json", "replications"
RESULT_FILES = ("summary.csv", "by_parameter.csv", "report.html")
_LOCK, _PATIENCE = ".lock", 60  # seconds
_DAMAGE = (
    AttributeError,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def _checksum(study: Any) -> str:
    return hashlib.sha256(json.dumps(study, sort_keys=True).encode()).hexdigest()


class Store:
    def __init__(self, directory: PathLike) -> None:
        if not isinstance(directory, str | os.PathLike):
            raise SojournError(f"directory must be a path, not {directory!r}. An executor goes in executor=.")
        self.root = expanded(directory)

    def design(self) -> StudyDesign:
        """All that has been asked of this directory."""
        path = self.root / MANIFEST
        if not path.is_file():
            raise SojournError(f"{self.root} is not the directory of a study: it has no {MANIFEST}.")
        try:
            return _read_manifest(json.loads(path.read_bytes()))
        except SojournError as error:
            raise SojournError(f"Cannot open {path}. {error}") from error
        except _DAMAGE as error:
            raise SojournError(
                f"Cannot open {path}. It is damaged or cut short ({error}). Restore it, or use another directory."
            ) from error

    def claim(self, design: StudyDesign) -> None:
        """Make it this study's directory, unless it holds something else.

        Only this needs a lock, which the system frees if its holder is killed. Runs of one study may then go on side
        by side, as they write the same numbers.
        """
        make_directory(self.root)
        try:
            with filelock.FileLock(self.root / _LOCK, timeout=_PATIENCE):
                self._describe(design)
        except OSError as error:
            raise SojournError(
                f"Cannot lock {self.root / _LOCK}: {error.strerror or 'another run holds it'}. Try again, or use "
                "another directory."
            ) from error

    def _describe(self, design: StudyDesign) -> None:
        if (self.root / MANIFEST).exists():
            design = self._extended(self.design(), design)
        else:
            for name in (name for name in (REPLICATIONS, *RESULT_FILES) if (self.root / name).exists()):
                raise SojournError(
                    f"{self.root} already has {name}, but no {MANIFEST} that says of which study. Use another "
                    "directory, or empty this one."
                )
        study = to_document(design)
        manifest = {"format": FORMAT, "version": VERSION, "checksum": _checksum(study), "study": study}
        self._write(self.root / MANIFEST, json.dumps(manifest, indent=1) + "\n")

    def _extended(self, stored: StudyDesign, design: StudyDesign) -> StudyDesign:
        before, now = (to_document(replace(item, truths={}))["conditions"] for item in (stored, design))
        differences = [name for name in now if _spelt_alike(now[name]) != _spelt_alike(before[name])]
        common = [name for name in design.truths if name in stored.truths]
        differences += [
            f"truth {name!r}" for name in common if not _same(stored.truths[name], design.truths[name])
        ]
        if differences or not common:
            raise SojournError(
                f"{self.root} holds a different study: it differs in its {', '.join(differences or ['truths'])}. "
                "Use another directory. Only replications, lengths, sequences and further truths can be added."
            )
        # Whether the bars matter shows only in the parameters: (0 + x | id) has no correlation if x is a number.
        cells = {cell[0]: cell for cell in stored.replications if cell[0] in common}
        for cell in cells.values():
            if _random_entries(stored.scenario(cell)) != _random_entries(design.scenario(cell)):
                raise SojournError(
                    f"{self.root} holds a different study: it differs in which random effects of {cell[0]!r} are "
                    "correlated. If release 0.3 began it, write its (x | id) as (x || id). Or use another directory."
                )
        counts = dict(stored.replications)
        counts |= {cell: max(count, counts.get(cell, 0)) for cell, count in design.replications.items()}
        truths = {**stored.truths, **design.truths}
        order = sorted(counts, key=lambda cell: (list(truths).index(cell[0]), *cell[1:]))
        return StudyDesign(truths, {cell: counts[cell] for cell in order}, design.conditions)

    def _folder(self, scenario: Scenario) -> Path:
        return self.root / REPLICATIONS / f"{scenario.digest()}-{scenario.sequences}x{scenario.length}"

    def add(self, scenario: Scenario, records: Records) -> None:
        content = io.BytesIO()
        arrays: dict[str, Any] = vars(records) | {"failure": records.failure.astype(str)}
        seeds = list(map(scenario.seed, records.replication))
        np.savez_compressed(content, seed=seeds, **arrays, parameter=scenario.entries.names)
        name = f"{records.replication[0]:08}-{records.replication[-1]:08}.npz"
        self._write(self._folder(scenario) / name, content.getvalue())

    def results(self, design: StudyDesign) -> dict[Scenario, Records]:
        """The design's replications, as far as they are here."""
        results = {}
        for scenario, count in design.scenarios.items():
            parts = [
                _read_records(path, scenario) for path in sorted(self._folder(scenario).glob("[0-9]*.npz"))
            ]
            wanted = [part.take(part.replication < count) for part in parts]
            if any(map(len, wanted)):
                results[scenario] = Records.joined(wanted)
        return results

    @staticmethod
    def _write(path: Path, content: str | bytes) -> None:
        make_directory(path.parent)
        write_atomically(path, content)


def make_directory(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SojournError(f"Cannot make the directory {path}: {error.strerror}.") from error


def _read_manifest(manifest: Any) -> StudyDesign:
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise SojournError("It is not a Sojourn study file. Use another directory.")
    if (version := manifest.get("version")) != VERSION:
        raise SojournError(
            f"It has format version {version!r}, and this Sojourn reads up to {VERSION}. If it comes from a newer "
            "release, upgrade Sojourn."
        )
    if manifest["checksum"] != _checksum(manifest["study"]):
        raise SojournError("It was edited or damaged. Restore it, or use another directory.")
    return from_document(manifest["study"])


def _read_records(path: Path, scenario: Scenario) -> Records:
    try:
        with path.open("rb") as source, np.load(source, allow_pickle=False) as file:
            if file["seed"].tolist() != list(map(scenario.seed, file["replication"])):
                raise ValueError("its seeds are not this study's")
            places = list(map(file["parameter"].tolist().index, scenario.entries.names))
            numbers = file["values"][:, :, places], file["converged"], file["accuracy"]
            return Records(file["replication"], *numbers, file["failure"].astype(object))
    except _DAMAGE as error:
        raise SojournError(
            f"{path} is damaged, cut short or from another study ({error}). Delete that file and run the study "
            "again, which computes its replications anew."
        ) from error


def _same(first: Parameterised, second: Parameterised) -> bool:
    """Up to rounding, which differs between machines."""
    return _spelt_alike(first.spec.arguments()) == _spelt_alike(second.spec.arguments()) and all(
        np.allclose(first.parameters[key], second.parameters[key], rtol=1e-12, atol=0, equal_nan=True)
        for key in first.parameters.keys() & second.parameters.keys()
    )


def _spelt_alike(settings: Any) -> str:
    """With one bar for two, which `_random_entries` tells apart."""
    return json.dumps(settings, sort_keys=True).replace("||", "|")


def _random_entries(scenario: Scenario) -> list[list[str]]:
    """With random effects, the entries of the truth and of the model that is fitted."""
    if not (scenario.truth.spec.groups or scenario.spec.groups):
        return []
    return [Entries(scenario.truth.layout, scenario.truth).names.tolist(), scenario.entries.names.tolist()]
