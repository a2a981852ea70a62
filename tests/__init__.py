"""Unit and seeded property tests of the I/O-free core."""
