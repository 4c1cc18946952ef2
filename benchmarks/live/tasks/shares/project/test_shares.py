import unittest

from shares import split


class Split(unittest.TestCase):
    def test_no_cent_is_lost(self):
        self.assertEqual(split(100, [1, 1, 1]), [34, 33, 33])
