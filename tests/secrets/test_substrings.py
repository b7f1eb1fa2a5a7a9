"""The quick search for secrets finds what a plain search finds."""

import random

import pytest

from dbtol.secrets.substrings import Substrings


@pytest.mark.parametrize("shortest", [1, *range(6, 38)])
def test_a_string_is_found_at_every_offset_and_a_part_of_one_is_not(shortest):
    generator = random.Random(shortest)
    strings = [bytes(generator.choices(b"abcdefgh", k=shortest + number % 3)) for number in range(40)]
    substrings = Substrings(strings)
    for string in strings[:3]:
        for before in range(36):
            for text in (b"." * before + string, b"." * before + string + b"..", b"." * before + string[:-1] + b"."):
                assert substrings.any_in(text) == any(each in text for each in strings)
