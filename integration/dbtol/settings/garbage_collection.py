"""Imports and projects make millions of objects and little garbage, and Python's default scans them again and again."""

import gc


def collect_garbage_rarely() -> None:
    gc.set_threshold(50_000, 20, 100)
