objective: Say what colour the sky is
inputs: [notes.txt]
fixtures: [cases.jsonl]
budget: {attempts: 20}
deliverables:
  answer:
    file: answer.md
    checks:
      - sections: [Answer]
      - citations: true
      - confirm: Is this right?
  doubler:
    file: double.sh
    checks:
      - {cases: {run: sh double.sh, file: cases.jsonl}, hidden: true}
      - reproducible: true
checks:
  - run: grep -q blue answer.md
tasks:
  double:
    run: echo 'echo $(($(cat) * 2))' > double.sh
    outputs: [double.sh]
  ask:
    run: grep -q blue "$MISSION_FEEDBACK" && echo blue > colour || echo "Which colour?" > "$MISSION_BLOCKED"
    outputs: [colour]
  write:
    needs: [ask]
    attempts: 1
    run: |
      printf '# Answer\n\nIt is %s.[^1]\n\n[^1]: notes.txt "sky is blue"\n' "$(cat colour)" > answer.md
    outputs: [answer.md]
