"""Moves from text, and from language models' replies."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from positions import midgame
from spider_gym import DEAL, Game, IllegalMove, Move
from texts import mutations

VIEW, MOVE = Game(1, 10_001).view(), Move(2, 1, 1)  # The deal is legal too.
DRAFTS = [r"Maybe \boxed{deal}", "Answer: deal\n", "<answer>deal</answer>", "I could\ndeal\n", '{"answer": "deal"}']
REASONING_MARKS = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<THOUGHT>", "</THOUGHT>"),
    ("<reasoning>", "</reasoning>"),
    ("<reflection>", "</reflection>"),
    ("<analysis>", "</analysis>"),
    ("<scratchpad>", "</scratchpad>"),
    ("<inner_monologue>", "</inner_monologue>"),
    ("<seed:think>", "</seed:think>"),
    ('<thinking mode="long">', "</thinking>"),
    ('<details type="reasoning" done="true">', "</details>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|channel>thought\n", "<channel|>"),
]
PLAIN = [
    "```\n{}\n```",
    "```text\nAnswer: {}\n```",
    "Answer:\n```\n{}\n```",
    "Here it is:\r\n```plaintext\r\n{}\r\n```\r\nThat opens things up.",
    "```{}```",
    "Answer: {} (turns a card)",
    "Answer: {} - it turns a card",
    "Answer: {}, because 3->4 would bury the king.",
    "Answer: {}. No other move helps.",
    "**Answer**: **{}**\n\nA deal can wait, or so I hope.",
    "## Answer\n{}\n\nIt helps.",
    '{{"answer": "{}", "why": "..."}}',
    '{{"why": "my first Answer: 0->1 was \\"bad\\"","answer":"{}","confidence":0.9}}',
    '```json\n{{\n  "move": "{}",\n  "reason": "The answer is 0->1 if it were legal."\n}}\n```',
    "{{'answer': '{}', 'why': 'it helps'}}",
    "I will not pass. The answer is {}.",
    "Maybe \\boxed{{0->1}}? No. So the final answer is {}",
    "The best move is {} because it helps.",
    "Move: {}\nReason: it helps",
    "I'll play {}.",
    "0->1 is not legal. {}.",
    "Not 0->2.\r\n**{}**\r\n",
    "{}\n\nThat turns a card.",
    "1. {}",
    "1. Look for a card that fits.\n2. {}",
    "{}</s>",
    "Answer: {}<|im_end|>\n<|endoftext|>",
    "<s> {} <end_of_turn><eos>",
    "{}<\uff5cend▁of▁sentence\uff5c>",
    "<think>\n\n</think>\n\n{}",
    "<think/>{}",
    "[Analysis]\nIt helps.\nAnswer: {}",
    "<move>{}</move> is what I play",
    "So <|begin_of_box|>{}<|end_of_box|> it is",
    "<thinking><reflection>Hm.</reflection> Answer: 0->1</thinking><output>{}</output>",
    "analysisMaybe Answer: 0->1assistantfinal{}",
    "```thinking\nAnswer: 0->1\n```\n{}",
]
UNCLEAR = [
    r"Maybe \boxed{deal}? No: dealing now loses. Instead I should",
    "Answer: deal\nWait, that loses. I should",
    "Answer: 2->1 (or deal)",
    "Answer: not deal",
    "I doubt that the answer is deal.",
    "If the answer is deal, I lose.",
    "I will not deal.",
    "Deal?",
    "~~deal~~",
    "Deal: not yet",
    "The legal moves are:\n- 2->1\n- deal",
    "2->1 (bad)\ndeal (good)",
    "1. 2->1\n2. deal",
    "1. deal: it may help\n2. 2->1",
    'deal\n\nThe legal moves in this situation are:\n\n* "1->2 x3" (from column 3)\n* "2->1 x1"',
    "1 2->1",
    "<think><reflection>Hm.</reflection> Answer: deal",
    "analysisMaybe Answer: deal",
    "```thinking\nAnswer: deal",
]


@pytest.mark.parametrize(("opening", "closing"), REASONING_MARKS)
def test_reasoning_is_never_the_answer(opening, closing):
    for draft in DRAFTS:
        assert VIEW.parse_move(draft) is DEAL
        for reply in (
            f"{opening}{draft}{closing}2->1",
            f"{draft}{closing}\n2->1",
            f"{opening}{draft}{closing}{opening}{draft}{closing}2->1",
            f"Answer: 2->1{opening}{draft}",
        ):
            assert VIEW.parse_move(reply) == MOVE, reply
        with pytest.raises(IllegalMove, match="stops in the middle of its reasoning"):
            VIEW.parse_move(opening + draft)
        with pytest.raises(IllegalMove, match="cannot read"):
            VIEW.parse_move(opening + draft + closing)


@pytest.mark.parametrize("form", PLAIN)
def test_a_plain_reply_is_read(form):
    for text, move in {"2->1": MOVE, "2 → 1 x1": MOVE, "deal": DEAL}.items():
        assert VIEW.parse_move(form.format(text)) == move


def test_an_arrow_may_be_escaped_as_in_json_or_html():
    for arrow in (r"-\u003e", r"\u2192", "-&gt;"):
        assert VIEW.parse_move(f'{{"answer": "2{arrow}1"}}') == MOVE


def test_a_comment_does_not_swallow_the_count():
    with pytest.raises(IllegalMove, match="cannot move 2 cards"):
        VIEW.parse_move("Answer: 2->1 (2 cards), which turns a card")


@pytest.mark.parametrize("reply", UNCLEAR)
def test_a_reply_that_leaves_doubt_is_refused(reply):
    with pytest.raises(IllegalMove, match="cannot read"):
        VIEW.parse_move(reply)


def test_a_refusal_quotes_a_reply_whole_or_not_at_all():
    for reply, quoted in {"pass": "'pass'", "The legal moves are as follows, I think:": "the reply"}.items():
        with pytest.raises(IllegalMove, match=rf"^cannot read {quoted} as a move: write"):
            VIEW.parse_move(reply)


@pytest.mark.parametrize("piece", [" ", "\n", "</think>", "<answer>", "\\boxed{", "answer:", '"a":"', ". ", "```\n"])
def test_the_longest_reply_is_read_whatever_it_repeats(piece):
    """A pattern that took quadratic time would need hours for this."""
    reply = piece * (999_000 // len(piece)) + '"\nAnswer: 2->1'
    assert VIEW.parse_move(reply) == MOVE
    with pytest.raises(IllegalMove, match="longer than the limit of 1,000,000 characters"):
        VIEW.parse_move(reply + " " * 2000)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from([1, 2, 4]), st.integers(10_000, 19_999), st.sampled_from(["{}", *PLAIN]))
def test_a_printed_move_reads_back(suits, deal, form):
    view = midgame(suits, deal, deal % 60).view()
    assert [view.parse_move(form.format(move)) for move in view.legal_moves()] == view.legal_moves()


@settings(derandomize=True, deadline=None, max_examples=500)
@given(mutations([form.format("2->1 x1") for form in PLAIN] + UNCLEAR))
def test_a_mutated_reply_is_a_legal_move_or_is_refused(reply):
    try:
        move = VIEW.parse_move(reply)
    except IllegalMove:
        return
    assert move in VIEW.legal_moves()
