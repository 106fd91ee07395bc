"""Files as people have them, to data frames."""

from sojourn.io.reading.table import ANY_TIMES, read_table

__all__ = ["ANY_TIMES", "read_table"]
