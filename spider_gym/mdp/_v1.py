"""Loads the environments that version 0.1 pickled. Their pickles know this module as `spider_gym.episodes`."""

from typing import Any

import numpy as np

from spider_gym.core.endings import LIVE, NEVER, ending_of
from spider_gym.core.episode import Outputs
from spider_gym.core.state import RUNS, STATE
from spider_gym.mdp import episodes

__all__ = ["Episodes", "Outputs"]

_COUNTS = ("next_listed", "deal", "potential", "steps", "idle", "logged", "seen")
_EPISODE = np.dtype(
    [
        ("random", "u8"),
        *((name, "f8" if name == "potential" else "i8") for name in _COUNTS),
        *((name, "?") for name in ("terminated", "truncated", "kept")),
    ],
    align=True,
)
_SETTINGS = np.dtype(
    {"names": ["max_steps", "restart", "pad_mask"], "formats": ["i8", "?", "?"], "offsets": [16, 307, 308]}
)


class Episodes(episodes.Episodes):
    def __setstate__(self, old: dict[str, Any]) -> None:
        max_steps, restart, pad_mask = np.frombuffer(old["_settings"], _SETTINGS, 1)[0].tolist()
        self.__class__ = episodes.Episodes  # type: ignore[assignment]
        episodes.Episodes.__init__(
            self,
            old["size"],
            old["options"],
            record=old["record"],
            max_steps=None if max_steps == NEVER else max_steps,
            autoreset=restart,
            pad_mask=pad_mask,
            threads=old["_threads"],
        )
        self.batch = self.batch._replace(
            states=old["tables"].copy(), logs=old["_logs"].copy(), seen=old["_seen"].copy()
        )
        self.recorder.masked, self.recorder.finished = old["_illegal"], old["_replays"]
        self.seeded, self.started = True, old["started"]
        before, records = old["_episodes"].view(_EPISODE)[:, 0], self.records
        for name in ("random", *_COUNTS, "kept"):
            records[name] = before[name]
        won, patience = self.batch.states.view(STATE)["completed"][:, 0] == RUNS, self.options.patience or NEVER
        records["ending"] = [
            ending_of(won[row], not was["terminated"], was["steps"], was["idle"], max_steps, patience)
            if was["terminated"] or was["truncated"]
            else LIVE
            for row, was in enumerate(before)
        ]
        self._find_ended()
