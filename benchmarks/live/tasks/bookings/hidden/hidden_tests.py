import unittest

from bookings import free


class Free(unittest.TestCase):
    def test_overlapping_bookings_in_any_order(self):
        given = [(11, 12), (10, 14), (14, 15)]
        self.assertEqual(free(given, 9, 17), [(9, 10), (15, 17)])
        self.assertEqual(given, [(11, 12), (10, 14), (14, 15)])

    def test_bookings_outside_the_hours(self):
        self.assertEqual(free([(1, 2), (8, 10), (19, 20)], 9, 17), [(10, 17)])
        self.assertEqual(free([(0, 24)], 9, 17), [])

    def test_an_empty_booking_splits_nothing(self):
        self.assertEqual(free([(12, 12)], 9, 17), [(9, 17)])
