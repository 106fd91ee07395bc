"""Files as people have them, to data frames."""

from sojourn.data.reading.table import NOTES, read_table

__all__ = ["NOTES", "read_table"]
