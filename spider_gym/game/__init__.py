"""A game, what a player sees of it, and its record."""

from spider_gym.game.game import Game, Outcome
from spider_gym.game.moves import DEAL, UNDO, IllegalMove, Move
from spider_gym.game.replay import Replay
from spider_gym.game.scoring import Scoring
from spider_gym.game.view import View

__all__ = ["DEAL", "UNDO", "Game", "IllegalMove", "Move", "Outcome", "Replay", "Scoring", "View"]
