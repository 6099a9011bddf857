"""A positive control: where alignment must help, each adversary does, and only with its sign."""

import numpy as np
import pytest

from lightning_dupq.evaluation.probe import probe_accuracy
from tests.shift import METHODS, trained, write_shift


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_shift(tmp_path_factory.mktemp("shift"))


@pytest.mark.parametrize("method", METHODS)
def test_the_adversary_beats_a_weight_of_0_and_a_flipped_sign_does_not(root, method):
    def helps(weight, seed):
        target_map, probe = trained(root, method, weight, seed)
        return target_map > plain[seed][0] + 0.08 and probe < plain[seed][1] - 0.1

    plain = [trained(root, method, 0, seed) for seed in range(3)]
    assert [helps(1, seed) for seed in range(3)] == [True] * 3
    assert not helps(-1, seed=0)


def test_the_probe_is_at_chance_only_without_a_shift():
    first, second = np.random.default_rng(0).normal(size=(2, 200, 8))
    assert probe_accuracy([first, second]) == pytest.approx(0.5, abs=0.08)
    assert probe_accuracy([first, second[:50] + 2]) > 0.95
    assert probe_accuracy([first, second[:3]]) is None
