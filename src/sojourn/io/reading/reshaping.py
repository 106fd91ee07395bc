"""Some rows of a long table, and a wide table made long."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sojourn.errors import SojournError, unknown
from sojourn.io.reading.header import choose
from sojourn.io.reading.sheet import ROW, WAVE, ReadOptions, Sheet
from sojourn.timegrid.tables.text import as_text, mask


def select_rows(sheet: Sheet, options: ReadOptions) -> None:
    """Keep the rows that have one of the wanted values in each column."""
    for name in options.where:
        place = choose(sheet.names, [name], (), sheet.file)[name]
        text = as_text(sheet.columns[place]).fill_null("")
        cells, wanted = pc.unique(text).to_pylist(), set(map(where_key, options.where[name]))
        for value in wanted - set(map(where_key, cells)):
            raise unknown(f"row of {sheet.file} whose {name} is", value, cells)
        chosen = [cell for cell in cells if where_key(cell) in wanted]
        sheet.keep(mask(pc.is_in(text, pa.array(chosen, text.type))))


def where_key(cell: str) -> str:
    """What `where=` compares, in a file and in a feed: 1.0 is 1, 0.1250 is 0.125, and TRUE is true."""
    number = re.sub(r"^(-?\d+)(?:[.,]0+|(\.\d{3})0)$", r"\1\2", cell)
    return cell.lower() if cell.lower() in ("true", "false") else number


def melt_waves(sheet: Sheet, options: ReadOptions) -> None:
    """Give each row a row for each wave. The other columns repeat."""
    groups = {name: _waves(sheet, patterns) for name, patterns in options.melt.items()}
    waves = list(dict.fromkeys(wave for group in groups.values() for wave in group))
    waves.sort(key=lambda wave: int(wave) if wave.isdecimal() else 0)
    count, melted = len(sheet.lines), {place for group in groups.values() for place in group.values()}
    rows, turns = np.divmod(np.arange(count * len(waves)), len(waves))
    long = [(name, sheet.columns[k].take(rows)) for k, name in enumerate(sheet.names) if k not in melted]
    long.append((WAVE, pa.chunked_array([waves]).take(turns)))
    if ROW in options.required and ROW not in sheet.names:
        long.append((ROW, pa.chunked_array([sheet.lines[rows]])))
    for name, group in groups.items():
        types = {sheet.columns[place].type for place in group.values()}
        kind = types.pop() if len(types) == 1 else pa.string()
        parts = {wave: sheet.columns[place].cast(kind).combine_chunks() for wave, place in group.items()}
        stacked = pa.chunked_array([parts.get(wave, pa.nulls(count, kind)) for wave in waves])
        long.append((name, stacked.take(turns * count + rows)))
        listed = ", ".join(sheet.names[group[wave]] for wave in waves if wave in group)
        sheet.notes.append(f"Melted {listed:.200} into {name!r}. Give sequence= if each row is a subject.")
    sheet.names, sheet.columns = map(list, zip(*long, strict=True))
    sheet.lines = sheet.lines[rows]


def _waves(sheet: Sheet, patterns: tuple[str, ...]) -> dict[str, int]:
    """Each wave's column: what a * stands for or, among whole names, a count from 1."""
    if len(patterns) != 1 or patterns[0].count("*") != 1:
        places = choose(sheet.names, patterns, (), sheet.file).values()
        return {str(wave): place for wave, place in enumerate(places, 1)}
    pattern = re.compile(re.escape(patterns[0]).replace(r"\*", r"[\s_.]*0*(.+)"), re.IGNORECASE)
    found = [(match[1], place) for place, match in enumerate(map(pattern.fullmatch, sheet.names)) if match]
    # s* means s1 and s2, not sex.
    found = [(wave, place) for wave, place in found if wave.isdecimal()] or found
    if not found:
        raise unknown(f"column in {sheet.file} like", patterns[0], filter(None, sheet.names))
    if len(dict(found)) < len(found):
        raise SojournError(f"Two columns of {sheet.file} like {patterns[0]!r} are of one wave. Rename one.")
    return dict(found)
