"""Some rows of a long table, and a wide table made long."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sojourn.data.reading.header import choose
from sojourn.data.reading.sheet import ROW, WAVE, Options, Sheet, where
from sojourn.errors import SojournError, unknown


def select_rows(sheet: Sheet, options: Options) -> None:
    """Keep the rows that have one of the wanted values in each column."""
    for name, wanted in options.where.items():
        text = (
            sheet.columns[choose(sheet.names, [name], (), sheet.file)[name]].cast(pa.string()).fill_null("")
        )
        cells = pc.unique(text).to_pylist()
        for value in (value for value in wanted if _key(value) not in map(_key, cells)):
            raise unknown(f"row of {sheet.file} whose {name} is", value, cells)
        sheet.keep(
            where(pc.is_in(text, pa.array([cell for cell in cells if _key(cell) in map(_key, wanted)])))
        )


def _key(cell: str) -> str:
    """1.0 is 1, and TRUE is true."""
    return cell.lower() if cell.lower() in ("true", "false") else re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell)


def melt(sheet: Sheet, options: Options) -> None:
    """Give each row a row for each wave. The other columns repeat."""
    groups = {name: _waves(sheet, patterns) for name, patterns in options.melt.items()}
    waves = list(dict.fromkeys(wave for group in groups.values() for wave in group))
    waves.sort(key=lambda wave: int(wave) if wave.isdecimal() else 0)
    melted = {place for group in groups.values() for place in group.values()}
    count = len(sheet.lines)
    rows, turns = np.divmod(np.arange(count * len(waves)), len(waves))
    others = [place for place in range(len(sheet.names)) if place not in melted]
    names, columns = (
        [sheet.names[place] for place in others],
        [sheet.columns[place].take(rows) for place in others],
    )
    made = {WAVE: pa.chunked_array([waves]).take(turns)}
    if ROW in options.required and ROW not in names:
        made[ROW] = pa.chunked_array([sheet.lines[rows]])
    for name, group in groups.items():
        parts = {wave: sheet.columns[place] for wave, place in group.items()}
        types = {part.type for part in parts.values()}
        kind = types.pop() if len(types) == 1 else pa.string()
        chunks = [
            parts[wave].cast(kind).combine_chunks() if wave in parts else pa.nulls(count, kind)
            for wave in waves
        ]
        made[name] = pa.chunked_array(chunks).take(turns * count + rows)
        listed = ", ".join(sheet.names[group[wave]] for wave in waves if wave in group)
        sheet.notes.append(
            f"Melted {listed:.200} into {name!r}. Give sequence= (--sequence) if each row is a subject."
        )
    sheet.names, sheet.columns, sheet.lines = [*names, *made], [*columns, *made.values()], sheet.lines[rows]


def _waves(sheet: Sheet, patterns: tuple[str, ...]) -> dict[str, int]:
    """Each wave's column: what a * stands for or, among whole names, a count from 1."""
    if len(patterns) != 1 or patterns[0].count("*") != 1:
        return {
            str(wave): place
            for wave, place in enumerate(choose(sheet.names, patterns, (), sheet.file).values(), 1)
        }
    pattern = re.escape(patterns[0]).replace(r"\*", r"[\s_.]*0*(.+)")
    found = [
        (match[1], place)
        for place, name in enumerate(sheet.names)
        if (match := re.fullmatch(pattern, name, re.I))
    ]
    found = [
        (wave, place) for wave, place in found if wave.isdecimal()
    ] or found  # s* means s1 and s2, not sex
    if not found:
        raise unknown(f"column in {sheet.file} like", patterns[0], filter(None, sheet.names))
    if len(dict(found)) < len(found):
        raise SojournError(
            f"Two columns of {sheet.file} that are like {patterns[0]!r} have one wave. Rename one of them."
        )
    return dict(found)
