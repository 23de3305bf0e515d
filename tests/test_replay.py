"""What keeps a GPU from waiting for patches, run on the CPU."""

import itertools
import threading

import pytest
import torch

import gliomark
from gliomark import InputError, Workspace
from gliomark.training import auto, patches
from gliomark.training.replay import KEPT_BATCHES, MOST_STEPS, replaying
from tests.cohorts import annotate


def numbered(number):
    """Patches that say which batch, and which place in it, they come from."""
    values = 10 * number + torch.arange(3)
    return values.float(), -values


def test_steps_go_on_while_cutting_is_held_up_but_not_for_ever():
    numbers, free = itertools.count(), threading.Event()

    def cut():
        if number := next(numbers):
            free.wait()
        return numbered(number)

    with replaying(cut, 0) as batch:
        drawn = [batch()[0].tolist() for _ in range(MOST_STEPS)]
        (one_more := threading.Thread(target=batch)).start()
        one_more.join(0.2)
        waited = one_more.is_alive()
        free.set()
        one_more.join()
    assert drawn == [[0, 1, 2]] * MOST_STEPS
    assert waited


def test_patches_keep_their_targets_and_places_and_old_ones_go():
    numbers = itertools.count()
    with replaying(lambda: numbered(next(numbers)), 0) as batch:
        for _ in range(3 * MOST_STEPS * KEPT_BATCHES):
            images, codes = batch()
            assert torch.equal(images, -codes.float())
            assert (images % 10).tolist() == [0, 1, 2]
    assert images.min() >= 10 * 2 * KEPT_BATCHES


def test_an_error_in_cutting_reaches_the_run():
    def cut():
        raise InputError("unreadable")

    with replaying(cut, 0) as batch, pytest.raises(InputError, match="unreadable"):
        batch()


def test_a_run_cuts_on_another_thread_and_leaves_none_behind(tmp_path, demo, monkeypatch):
    cutters, cut = set(), patches.Sampler.batch
    monkeypatch.setattr(auto, "REPLAYING", {"cpu", "cuda"})
    monkeypatch.setattr(
        patches.Sampler, "batch", lambda self: cutters.add(threading.current_thread()) or cut(self)
    )
    workspace = annotate(Workspace(tmp_path), demo, dense=[1])
    record = gliomark.train(demo / "studies", workspace, minutes=0.05)
    assert record["steps"]["patches"] > 0
    assert [thread.is_alive() for thread in cutters] == [False]
