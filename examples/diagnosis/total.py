"""The job that fails."""

import csv
import sys

print(sum(float(row["amount"]) for row in csv.DictReader(sys.stdin)))
