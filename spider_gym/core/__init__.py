"""The compiled kernel. It is internal: none of its names are promised, and it trusts its callers to validate."""
