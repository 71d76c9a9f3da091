objective: Make addition add
authority: communicate
environment: {pip: [pytest]}
challenge: 80%
repository:
  path: calculator
  ref: main
  tests: {run: python -m pytest, paths: ["tests/**"], reruns: 1}
  setup: {run: "true", again_if: [pyproject.toml]}
  prove: new-tests
  exceptions: ask
deliverables:
  fix: {description: 2 + 3 is 5}
tasks:
  look:
    run: curl -sO https://example.com/spec.txt
    network: [example.com]
    authority: communicate
    environment: {conda: [curl]}
    reuse: false
    outputs: [spec.txt]
  think:
    needs: [look]
    each: {matrix: {tone: [short, long]}}
    model: "Sum it up: {{ item.tone }}."
    with: {model: "openai:small", temperature: 0, max_tokens: 100, schema: {type: object}}
    outputs: ["{{ item.tone }}.json"]
  mend:
    needs: [think]
    agent: Mend it.
    with: {agent: codex}
    resume: true
    edits: [src/]
    delivers: [fix]
