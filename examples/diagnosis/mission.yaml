objective: Why does the total of the orders fail?
intent: diagnose
inputs: [total.py, orders.csv]
symptom:
  run: python3 total.py < orders.csv

deliverables:
  cause:
    description: The line that causes it. Without that line, the job has to work
    file: cause.json
    checks:
      - json_schema: {type: object, required: [line, error], properties: {line: {type: integer, minimum: 2}}}
      - run: |
          line=$(python3 -c 'import json; print(json.load(open("cause.json"))["line"])')
          sed "${line}d" orders.csv | python3 total.py

tasks:
  narrow:
    run: python3 narrow.py > cause.json
    files: [narrow.py]
    outputs: [cause.json]
