"""The rule for an episode's end. It is plain Python, which the native step compiles and `mdp.endings` calls."""

NEVER = 2**63 - 1  # a limit that is turned off
# The first two endings terminate an episode, and the last two truncate it.
LIVE, WON, NO_MOVES, PATIENCE, STEP_LIMIT = range(5)
ENDINGS = (None, "won", "no moves", "patience", "step limit")


def ending_of(won: bool, any_legal: bool, steps: int, idle: int, max_steps: int, patience: int) -> int:
    """How an episode has ended, or LIVE. `idle` counts the steps since the last reveal, run or deal."""
    if not any_legal:
        return WON if won else NO_MOVES
    if idle >= patience:
        return PATIENCE
    return STEP_LIMIT if steps >= max_steps else LIVE
