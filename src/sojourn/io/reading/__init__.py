"""Files as people have them, to data frames."""

from sojourn.io.reading.table import ANY_TIMES, read_table
from sojourn.timegrid.rows import NOTES

__all__ = ["ANY_TIMES", "NOTES", "read_table"]
