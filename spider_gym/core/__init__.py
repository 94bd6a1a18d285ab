"""The compiled kernel. It is internal: none of its names are promised, and it trusts its callers to validate.

Start with `state` and `rules`. Python enters through `calls` for one game, `batch_calls` for many, and `episodes` for
the environments. The kernel imports nothing from the rest of the package.
"""
