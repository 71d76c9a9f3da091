objective: Publish revenue per region, net of refunds
inputs: [data/sales.csv]
fixtures: [checks/]

deliverables:
  totals:
    description: Revenue per region, adding up to the source
    file: totals.json
    checks:
      - json_schema: {type: object, minProperties: 1, additionalProperties: {type: integer}}
      - run: python3 checks/reconcile.py

tasks:
  total:
    run: python3 scripts/total.py
    files: [scripts/total.py]
    outputs: [totals.json]
