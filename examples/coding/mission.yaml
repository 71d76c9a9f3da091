objective: Accept 29 February 2000

repository:
  path: repository
  ref: main
  tests: {run: python3 run_tests.py, junit: junit.xml}
  must_pass: [test_dates.Dates.test_leap_day_in_2000]
  protect: [tests/]
  apply: branch

deliverables:
  fix: {description: Years that divide by 400 are leap years}

tasks:
  fix:
    # With an agent set up, write this in place of the next two lines:  agent: Make 2000-02-29 parse.
    run: python3 worker.py
    files: [worker.py]
    edits: [src/, tests/]
    delivers: [fix]
    attempts: 3
