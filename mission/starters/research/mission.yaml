objective: Say how long backups are kept, with a source
intent: explain
reuse: true               # a command runs again only if what it sees has changed
inputs: [policy.txt]      # for a web page, add a task with `fetch: URL` to the writer's `needs`

deliverables:
  answer:
    file: answer.md
    checks:
      - sections: [Answer]
      - citations: true   # each footnote has to quote words that are in its source

tasks:
  write:                  # with MISSION_MODEL set, `model: PROMPT` can stand in for `run`
    run: |
      line=$(grep Backups policy.txt)
      printf '# Answer\n\n%s[^1]\n\n[^1]: policy.txt "%s"\n' "$line" "$line" > answer.md
    outputs: [answer.md]
