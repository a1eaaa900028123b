"""Tests a suite: replays it on past partitions, and plants faults in those that pass."""
