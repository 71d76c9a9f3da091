objective: Count Seattle's days with at least {{ params.wet_mm }} mm of rain, and its longest spells without
params: {wet_mm: 1}
environment: {pip: [duckdb==2.*, pillow]}
reuse: true
inputs: [data/seattle-weather.csv, wording.md]
fixtures: [checks/]

deliverables:
  table:
    description: Rain, wet days and the longest dry spell of each month
    file: months.csv
    checks:
      - run: python checks/recompute.py table
  chart:
    description: A bar for each month, as tall as its number of wet days
    file: chart.png
    checks:
      - run: python checks/recompute.py chart
  report:
    description: The findings, with each year's figures
    file: report.md
    checks:
      - run: python checks/recompute.py report

tasks:
  ingest:
    inputs: [data/]
    only_params: []                 # so another parameter doesn't redo it
    run: python scripts/ingest.py
    files: [scripts/ingest.py]
    outputs: [days/]
  year:
    needs: [ingest]
    each: {files: days/*.parquet}   # one member for each year that `ingest` found
    inputs: ["{{ item }}"]
    run: python scripts/year.py "$MISSION_ITEM" "years/$MISSION_ITEM_STEM.csv"
    files: [scripts/year.py]
    outputs: ["years/{{ item.stem }}.csv"]
  merge:
    needs: [year]
    inputs: []
    run: python scripts/merge.py
    files: [scripts/merge.py]
    outputs: [months.csv]
  chart:
    needs: [merge]
    inputs: []
    environment: {pip: [matplotlib==3.*]}
    run: python scripts/chart.py
    files: [scripts/chart.py]
    outputs: [chart.png]
  report:
    needs: [merge]
    inputs: [wording.md]
    run: python scripts/report.py
    files: [scripts/report.py]
    outputs: [report.md]
