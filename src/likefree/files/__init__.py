"""The one reader of data files, and the CSV writer."""

from likefree.files.reading import read_sheet
from likefree.files.shapes import matrix, pair, sample
from likefree.files.sheet import Sheet
from likefree.files.writing import write_csv

__all__ = ["Sheet", "matrix", "pair", "read_sheet", "sample", "write_csv"]
