"""A game, what a player sees of it, and its record."""

from spider_gym.game.actions import ACTIONS
from spider_gym.game.game import Game, Outcome
from spider_gym.game.games import Games
from spider_gym.game.moves import DEAL, UNDO, IllegalMove, Move
from spider_gym.game.replay import Replay
from spider_gym.game.scoring import Scoring
from spider_gym.game.view import View
from spider_gym.game.views import Views

__all__ = [
    "ACTIONS",
    "DEAL",
    "UNDO",
    "Game",
    "Games",
    "IllegalMove",
    "Move",
    "Outcome",
    "Replay",
    "Scoring",
    "View",
    "Views",
]
