from collections import Counter

from scipy.stats import chisquare

from hebbkit._engine.random import permutation


def test_all_orders_are_equally_likely_over_streams_and_over_seeds():
    for orders in (
        [permutation(4, 0, n) for n in range(4800)],
        [permutation(4, n, 0) for n in range(4800)],
    ):
        counts = Counter(map(tuple, orders))
        assert len(counts) == 24
        assert chisquare(list(counts.values())).pvalue > 0.001
