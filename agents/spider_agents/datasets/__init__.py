"""Games as Minari datasets."""
