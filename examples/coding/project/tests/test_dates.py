import unittest

from src.dates import parse


class Dates(unittest.TestCase):
    def test_ordinary_day(self):
        self.assertEqual(parse("2023-07-14"), (2023, 7, 14))

    def test_leap_day(self):
        self.assertEqual(parse("2024-02-29"), (2024, 2, 29))

    def test_leap_day_in_2000(self):
        self.assertEqual(parse("2000-02-29"), (2000, 2, 29))

    def test_no_leap_day_in_1900(self):
        self.assertRaises(ValueError, parse, "1900-02-29")
