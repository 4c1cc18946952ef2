import unittest

from durations import parse


class Parse(unittest.TestCase):
    def test_durations(self):
        for text, seconds in {"1h30m": 5400, "2D 5s": 172805, "0s": 0, "90m": 5400}.items():
            self.assertEqual(parse(text), seconds)

    def test_anything_else(self):
        for text in ("90", "", " ", "h", "5m1h", "1m1m", "1.5h", "-1s", "1w", "1h and 1m"):
            self.assertRaises(ValueError, parse, text)
