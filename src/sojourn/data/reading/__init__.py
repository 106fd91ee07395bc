"""Files as people have them, to data frames."""

from sojourn.data.reading.table import ANY_TIMES, read_table
from sojourn.data.rows import NOTES

__all__ = ["ANY_TIMES", "NOTES", "read_table"]
