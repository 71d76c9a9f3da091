objective: Find out how fast we may call the API, and how long it keeps uploads
intent: explain
targets: [service]

deliverables:
  brief:
    description: Both answers, each with the words that it rests on
    file: brief.md
    checks:
      - sections: [Rate, Retention]
      - citations: true

tasks:
  limits:
    fetch: http://127.0.0.1:8301/limits.html
    outputs: [pages/limits.html]
    attempts: 3
  retention:
    fetch: http://127.0.0.1:8301/retention.html
    outputs: [pages/retention.html]
    attempts: 3
  write:
    needs: [limits, retention]
    run: python3 write.py
    files: [write.py]
    outputs: [brief.md]
    attempts: 2
