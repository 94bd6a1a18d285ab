"""Positions in and out of records, typed text and other programs' formats; and the reading and writing of files."""
