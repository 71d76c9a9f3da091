objective: Report on Seattle's rain and temperature from 2012 to 2015
inputs: [data/seattle-weather.csv]
fixtures: [checks/]

deliverables:
  monthly:
    description: Mean rainfall, daily high and wet days for each calendar month
    file: monthly.json
    checks:
      - json_schema:
          type: object
          minProperties: 12
          maxProperties: 12
          additionalProperties: {type: object, required: [rain_mm, high_c, wet_days]}
      - run: python3 checks/recompute.py monthly
  chart:
    description: A bar for each month, as tall as its rainfall
    file: chart.svg
    checks:
      - run: python3 checks/recompute.py chart
      - reproducible: true
  report:
    description: The findings, with each year's figures
    file: report.md
    checks:
      - sections: [Findings, Years, Method]
      - run: python3 checks/recompute.py report

tasks:
  clean:
    run: python3 scripts/clean.py
    files: [scripts/clean.py]
    outputs: [days.json]
    checks:
      - json_schema: {type: array, minItems: 1461, maxItems: 1461}
  by-month:
    needs: [clean]
    run: python3 scripts/aggregate.py month > monthly.json
    files: [scripts/aggregate.py]
    outputs: [monthly.json]
  by-year:
    needs: [clean]
    run: python3 scripts/aggregate.py year > yearly.json
    files: [scripts/aggregate.py]
    outputs: [yearly.json]
  chart:
    needs: [by-month]
    run: python3 scripts/chart.py
    files: [scripts/chart.py]
    outputs: [chart.svg]
  report:
    needs: [by-month, by-year]
    run: python3 scripts/report.py
    files: [scripts/report.py]
    outputs: [report.md]
