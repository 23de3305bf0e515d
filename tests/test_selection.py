import numpy as np

from gliomark.errors import ConflictError
from gliomark.selection import queue
from gliomark.selection.assessment import Assessment
from gliomark.selection.informative import Ranking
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
    ranked = dict(Ranking(waiting | {"marked": case(0.3, 0)}).order(waiting)[1])
    assert list(ranked) == ["odd", "unsure", "usual", "twin"]
    assert "unlike the cases marked" in ranked["odd"]
    assert "less sure" in ranked["unsure"]
    assert next(Ranking(waiting).order(waiting)[1])[0] == "unsure"


def test_a_ranking_that_is_kept_up_to_date_equals_one_worked_out_in_full():
    rng, ranking, known, waiting = np.random.default_rng(0), Ranking(), {}, set()
    for _ in range(150):
        for _ in range(rng.integers(1, 3)):
            name = str(len(known))
            known[name] = Assessment(rng.random(), 0.1, rng.random(3).tolist(), [0, 0, 0])
            ranking.add(name, known[name])
            waiting.add(name)
        waiting ^= set(rng.choice(list(known), rng.integers(4)).tolist())
        names, marked = sorted(waiting), [known[name].profile for name in known.keys() - waiting]
        if names and marked:
            doubt = np.array([known[name].uncertainty for name in names])
            far = np.array(
                [np.linalg.norm(np.subtract(marked, known[n].profile), axis=1).min() for n in names]
            )
            expected = np.argsort(-doubt / np.median(doubt) - far / np.median(far))
            count, ranked = ranking.order([*names, "not scored"])
            assert (count, list(dict(ranked))) == (len(names), [names[n] for n in expected])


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
