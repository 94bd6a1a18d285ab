"""Reading and writing files and plain records."""
