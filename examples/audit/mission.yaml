objective: Audit the date library. Does it have a licence? What has no test? What has no docstring?
intent: assess
targets: [repository]
repository: {path: ../coding/repository}
fixtures: [checks/]

deliverables:
  licences:
    quote: Does it have a licence?
    file: answers/licences.json
    checks: [{run: python3 checks/recount.py licences}]
  untested:
    quote: What has no test?
    file: answers/untested.json
    checks: [{run: python3 checks/recount.py untested}]
  undocumented:
    quote: What has no docstring?
    file: answers/undocumented.json
    checks: [{run: python3 checks/recount.py undocumented}]

tasks:
  licences:
    run: python3 inspect_code.py licences > answers/licences.json
    files: [inspect_code.py]
    outputs: [answers/licences.json]
  untested:
    run: python3 inspect_code.py untested > answers/untested.json
    files: [inspect_code.py]
    outputs: [answers/untested.json]
  undocumented:
    run: python3 inspect_code.py undocumented > answers/undocumented.json
    files: [inspect_code.py]
    outputs: [answers/undocumented.json]
