"""The hand-written players."""
