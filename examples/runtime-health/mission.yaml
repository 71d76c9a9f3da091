objective: Is this runtime healthy?
intent: assess
targets: [runtime]
fixtures: [agrees.py]

deliverables:
  snapshot:
    description: The pools, backlog and missions as they were
    file: snapshot.json
    checks:
      - json_schema: {type: object, required: [roles, pools, backlog, missions]}
  verdict:
    description: Whether it is healthy, with the figures that say so
    file: health.md
    reads: [snapshot]
    checks:
      - citations: true
      - run: python3 agrees.py

tasks:
  look:
    inspect: runtime
    outputs: [snapshot.json]
  judge:
    needs: [look]
    run: python3 judge.py > health.md
    files: [judge.py]
    outputs: [health.md]
