import unittest

from shares import split


class Split(unittest.TestCase):
    def test_the_largest_losses_get_the_cents(self):
        self.assertEqual(split(100, [1, 1, 1]), [34, 33, 33])
        self.assertEqual(split(10, [0, 4, 2, 1]), [0, 6, 3, 1])
        self.assertEqual(split(5, [3, 1, 3]), [2, 1, 2])

    def test_a_refund_mirrors_the_payment(self):
        self.assertEqual(split(-100, [1, 1, 1]), [-34, -33, -33])

    def test_large_amounts_are_exact(self):
        self.assertEqual(split(2 * 10**20 + 3, [1, 1]), [10**20 + 2, 10**20 + 1])
