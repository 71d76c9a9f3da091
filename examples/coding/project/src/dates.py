"""Reading dates written as YYYY-MM-DD."""

DAYS = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)


def is_leap(year: int) -> bool:
    return year % 4 == 0 and year % 100 != 0


def parse(text: str) -> tuple[int, int, int]:
    year, month, day = map(int, text.split("-"))
    if not 1 <= month <= 12 or not 1 <= day <= DAYS[month - 1] + (month == 2 and is_leap(year)):
        raise ValueError(f"there is no such day as {text}")
    return year, month, day
