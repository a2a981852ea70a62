"""`simulate` and `explain` against a real cluster, and the report in a real browser."""
