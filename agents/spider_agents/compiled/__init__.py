"""Agents' compiled code. It has a folder to itself because the compile cache is keyed on the whole folder."""
