"""The `spider-gym` command."""
