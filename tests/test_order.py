"""The orders, and how ranks share them."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from openwam.dataloader.order import BlockOrder, Permutation, Sharing, hashed


def listed(order, stop, start=0):
    return [order[position] for position in range(start, stop)]


@given(st.integers(1, 700), st.integers(0, 2**64 - 1))
def test_a_permutation_has_every_index_once(size, key):
    assert sorted(listed(Permutation(size, key), size)) == list(range(size))


def test_all_orders_of_a_few_samples_are_equally_likely():
    orders = Counter(tuple(listed(Permutation(4, hashed(0, n)), 4)) for n in range(720))
    assert len(orders) == 24 and stats.chisquare(list(orders.values())).pvalue > 0.001


def test_a_long_order_looks_like_numpys():
    size = 20_000
    ours, other = (np.array(listed(Permutation(size, hashed(0, n)), size)) for n in (0, 1))
    numpys = np.random.default_rng(0).permutation(size)
    assert stats.ks_2samp(np.diff(ours), np.diff(numpys)).pvalue > 0.001
    for related in (np.arange(size), other):
        assert stats.spearmanr(ours, related).pvalue > 0.001


def test_a_huge_order_takes_no_memory():
    assert len(set(listed(Permutation(10**15, 1), 100))) == 100


@given(st.integers(1, 400), st.integers(1, 20), st.data())
def test_changing_the_lanes_loses_and_repeats_nothing(size, run, data):
    firsts = [0, *sorted(data.draw(st.lists(st.integers(0, size), max_size=3)))]
    phases = [(first, data.draw(st.integers(1, 12))) for first in firsts]
    seen = []
    for count, (first, stop) in enumerate(zip(firsts, [*firsts[1:], size], strict=True), start=1):
        seen += listed(BlockOrder(size, run, 7, phases[:count]), stop, first)
    assert sorted(seen) == list(range(size))


@given(st.integers(0, 200), st.integers(1, 7), st.integers(1, 5), st.booleans(), st.booleans())
def test_ranks_share_an_epoch_evenly(size, batch_size, ranks, drop_last, keep_all):
    sharing, position, batches = Sharing(batch_size, ranks, drop_last, keep_all), 0, []
    while taken := sharing.step_size(size - position):
        batches += [sharing.share(range(position, position + taken), r) for r in range(ranks)]
        position += taken
    assert [place for batch in batches for place in batch] == list(range(position))
    assert len(batches) == sharing.steps(size) * ranks
    assert all(len(batch) <= batch_size for batch in batches)
    if drop_last:
        assert position == size - size % (batch_size * ranks)
    elif batch_size > 1 and size >= ranks:
        assert position == size and all(batches)
    else:
        assert position == size if keep_all else (size - position < ranks and all(batches))
