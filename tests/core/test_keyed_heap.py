from random import Random

from scheduler.core.keyed_heap import KeyedHeap


def test_it_pops_as_a_sorted_list_would():
    random, heap, ranks = Random(0), KeyedHeap(), {}
    for _ in range(5000):
        key, rank, roll = str(random.randrange(40)), random.randrange(5), random.random()
        if roll < 0.7:
            heap.push(key, rank)
            if ranks.get(key) != rank:
                ranks.pop(key, None)
                ranks[key] = rank
        elif roll < 0.9:
            heap.discard(key)
            ranks.pop(key, None)
        elif ranks:
            first = min(ranks, key=ranks.get)
            assert (heap.least_rank(), heap.pop()) == (ranks.pop(first), first)
        assert (len(heap), key in heap) == (len(ranks), key in ranks)


def test_replaced_ranks_do_not_pile_up():
    heap = KeyedHeap()
    for rank in range(5000):
        heap.push("only", -rank)
    assert len(heap._heap) < 100
