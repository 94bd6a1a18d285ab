"""The planner's compiled parts. They have a folder to themselves because the compile cache is keyed on it."""
