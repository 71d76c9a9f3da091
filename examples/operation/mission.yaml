objective: Take the service out of maintenance
intent: change
authority: communicate
freshness: live

deliverables:
  serving:
    description: The service answers its health check
    checks:
      - http: {url: "http://127.0.0.1:8302/health", status: 200, contains: serving}
        timeout: 10s

tasks:
  resume:
    http: {method: POST, url: "http://127.0.0.1:8302/mode", json: {maintenance: false}}
    delivers: [serving]
