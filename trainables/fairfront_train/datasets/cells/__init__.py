"""A table of raw cells, and how a cell is read as a value, a number or a date."""
