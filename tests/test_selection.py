from gliomark.errors import ConflictError
from gliomark.selection import queue
from gliomark.selection.assessment import Assessment
from gliomark.selection.informative import rank
from gliomark.server.retraining import Retraining


def case(uncertainty, place):
    return Assessment(uncertainty, 0.1, [place, 0], [0, 0, 0])


def test_doubt_and_novelty_both_raise_a_case():
    waiting = {
        "usual": case(0.3, 1),
        "twin": case(0.3, 0),
        "unsure": case(0.9, 1),
        "odd": case(0.3, 5),
    }
    ranked = dict(rank(waiting, [case(0.3, 0)]))
    assert list(ranked) == ["odd", "unsure", "usual", "twin"]
    assert "unlike the cases marked" in ranked["odd"]
    assert "less sure" in ranked["unsure"]
    assert rank(waiting, [])[0][0] == "unsure"


def test_a_hold_keeps_others_off_until_it_runs_out(monkeypatch):
    holds = queue.Holds()
    holds.take("a", "ann")
    holds.take("a", "bo")
    assert holds.open_to("bo", ["a", "b"]) == (["b"], [])
    assert holds.open_to("ann", ["a", "b"]) == (["b"], ["a"])
    monkeypatch.setattr(queue, "HOLD_SECONDS", 0)
    assert holds.open_to("bo", ["a", "b"]) == (["a", "b"], [])


def test_retraining_counts_cases_not_saves_and_waits_its_turn():
    busy = [True]

    def start():
        if busy and busy.pop():
            raise ConflictError("Training is already running.")

    retraining = Retraining(2, start)
    assert [retraining.saved(name) for name in "aabccd"] == [False, False, False, True, False, True]
    assert not any(Retraining(0, start).saved(name) for name in "abc")
