import asyncio
import http.server
import re
import threading
import urllib.request

import pytest

from positions import endgame, reshuffled
from spider_agents import TextAgent, evaluate, make
from spider_gym import DEAL, Game, IllegalMove, Move

DEALS = range(10_000, 10_006)


def converse(*replies, **options):
    """The agent's move on a position where 1->0 is legal and 0->1 is not, and the prompts that it sent."""
    prompts, view = [], endgame("KS..2S", "AS").view()
    move = TextAgent(lambda prompt: prompts.append(prompt) or replies[len(prompts) - 1], **options).act(view)
    assert str(view) in prompts[0]
    return move, prompts


def mock_model(prompt):
    """Its choice depends on the agent's memory of its moves, so games that were mixed up would differ."""
    latest, moves = (re.search(rf"^{title}.*?: (.*)", prompt, re.M)[1] for title in ("Your latest", "Legal moves"))
    moves = moves.split(", ")
    return f"Let me think.\nAnswer: {moves[sum(latest.encode()) % len(moves)]}"


@pytest.mark.parametrize(
    "reply", ["Not 0->2.\r\n**1->0**\r\n", "Answer: 1->0\nI hope.", "So <answer>1->0</answer>", r"\boxed{1 \to 0}"]
)
def test_it_reads_a_marked_answer_or_the_last_line(reply):
    assert converse(reply)[0] == Move(1, 0, 1)


@pytest.mark.parametrize("bad", ["", None, "no idea", "0->1", "12->3", "deal", "undo", "x" * 100_000], ids=range(8))
def test_a_bad_reply_is_sent_back_with_the_reason(bad):
    move, prompts = converse(bad, "1->0")
    assert move == Move(1, 0, 1)
    with pytest.raises(IllegalMove) as refusal:
        endgame("KS..2S", "AS").view().parse_move(bad or "")
    assert str(refusal.value).partition(": write")[0] in prompts[1]
    assert len(prompts[1]) < len(prompts[0]) + 300


def test_a_draft_in_reasoning_that_was_cut_off_is_sent_back():
    move, prompts = converse(r"<think>Maybe \boxed{1->2}. Instead I should", "1->0")
    assert move == Move(1, 0, 1)
    assert "stops in the middle of its reasoning" in prompts[1]


def test_it_gives_up_after_three_bad_replies():
    move, prompts = converse("a", "b", "c", "1->0")
    assert (move, len(prompts)) == (None, 3)


def test_a_prompt_names_no_move_but_legal_ones_and_only_the_first_empty_column():
    prompt = converse("pass", "1->0")[1][1]
    splits = [f"0->2 x{count}" for count in range(1, 13)]
    assert re.findall(r"\d->\d x\d+", prompt) == [*splits, "1->0 x1", "1->2 x1"]


def test_a_custom_prompt_may_hold_other_braces():
    assert converse("1->0", prompt="{view} \\boxed{} {latest}")[1][0].endswith(" \\boxed{} none")


def test_a_long_reply_is_cut_to_fit_the_replay():
    (game,) = evaluate(TextAgent(lambda prompt: "hmm " * 10_000 + "\ndeal"), deals=[Game(1, 10_000)]).games
    assert (game.replay.moves, game.ending) == ([DEAL] * 5, "gave up")
    assert game.replay.annotations[0]["text"].endswith("deal")


def test_hidden_cards_change_no_prompt():
    game, prompts = Game(4, 10_000), []
    other = reshuffled(game, 0)
    assert other.to_dict() != game.to_dict()
    evaluate(TextAgent(prompts.append, tries=1), deals=[game, other])
    assert prompts[0] == prompts[1]


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="function from a prompt"):
        make("text", model="a-model's-name")
    with pytest.raises(ValueError, match="where the position goes"):
        TextAgent(mock_model, prompt="Play well.")
    with pytest.raises(ValueError, match="reply's text"):
        converse({"choices": []})


def test_a_served_model_plays_the_same_games_in_threads_and_async():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            reply = mock_model(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.end_headers()
            self.wfile.write(reply.encode())

        def log_message(self, *arguments):
            pass

    def ask(prompt):
        with direct.open(f"http://127.0.0.1:{server.server_port}", prompt.encode(), 60) as response:
            return response.read().decode()

    async def ask_async(prompt):
        return await asyncio.to_thread(ask, prompt)

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    expected = evaluate(TextAgent(mock_model), 1, DEALS, max_steps=8)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            for model in (ask, ask_async):
                assert evaluate(TextAgent(model), 1, DEALS, max_steps=8, concurrency=4) == expected
        finally:
            server.shutdown()
    assert expected.mean_moves == 8
