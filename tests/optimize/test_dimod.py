import unittest

import dimod
import dimod.testing

from hebbkit.optimize.dimod import AnnealingSampler


@dimod.testing.load_sampler_bqm_tests(AnnealingSampler)
class TestDimodsOwnChecks(unittest.TestCase):
    def test_api(self):
        dimod.testing.assert_sampler_api(AnnealingSampler())


def test_it_finds_the_ground_state():
    for vartype in ("SPIN", "BINARY"):
        bqm = dimod.generators.gnp_random_bqm(list("abcdefghij"), 0.6, vartype, random_state=1)
        bqm.add_linear_from(dict.fromkeys("abc", -2))
        found = AnnealingSampler().sample(bqm, num_reads=10, seed=0)
        assert len(found) == 10
        assert found.first.sample == dimod.ExactSolver().sample(bqm).first.sample
