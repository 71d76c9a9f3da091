objective: Add up the hours spent on each project
reuse: true               # a command runs again only if what it sees has changed
inputs: [hours.csv]       # tasks and checks see these
fixtures: [check.py]      # only checks see these

deliverables:
  totals:
    description: Hours for each project, adding up to the timesheet
    file: totals.json
    checks:
      - json_schema: {type: object, minProperties: 1}
      - run: python3 check.py

tasks:
  add:
    run: python3 add.py
    files: [add.py]       # part of the plan, so a replan can mend it
    outputs: [totals.json]
