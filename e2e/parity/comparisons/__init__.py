"""Each module here has `compare(berth, kube, coverage)`, which takes two `Judgement`s and yields a line a difference.

It also counts in `coverage`, a Counter, what there was to compare, so that an empty comparison shows.
"""
