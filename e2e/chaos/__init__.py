"""Berth under faults: the fault proxy, the tests that use it, and two longer measurements."""
