"""Each module here has `extend(case, dice)`, which adds one subject's fields and objects to a `Case`.

A module has dice of its own, so adding one leaves the others' draws as they were. It steers clear of the differences
that the docs list, as narrowly as it can, and says so where it does.
"""
