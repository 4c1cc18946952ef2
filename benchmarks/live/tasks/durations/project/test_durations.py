import unittest

from durations import parse


class Parse(unittest.TestCase):
    def test_units_add_up(self):
        self.assertEqual(parse("1h30m"), 5400)

    def test_a_unit_is_needed(self):
        self.assertRaises(ValueError, parse, "90")
