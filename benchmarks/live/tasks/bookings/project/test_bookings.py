import unittest

from bookings import free


class Free(unittest.TestCase):
    def test_bookings_that_touch_leave_no_gap(self):
        self.assertEqual(free([(10, 11), (11, 12)], 9, 17), [(9, 10), (12, 17)])
