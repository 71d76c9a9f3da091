objective: Write a script that doubles a number, and say what colour the sky is
inputs: [notes.txt]
fixtures: [cases.jsonl]
deliverables:
  answer:
    file: answer.md
    checks: [{sections: [Answer]}, {citations: true}, {matches: blue, hidden: true}]
  doubler:
    file: double.sh
    checks: [{cases: {run: sh double.sh, file: cases.jsonl}, hidden: true}, {reproducible: true}]
  facts:
    file: facts.json
    reads: [answer]
    checks: [{json_schema: {type: object}}, {run: test -s answer.md}]
checks:
  - run: grep -q blue answer.md
tasks:
  double:
    run: echo 'echo $(($(cat) * 2))' > double.sh
    outputs: [double.sh]
  write:
    # Its first attempt fails the hidden check.
    run: |
      printf '# Answer\n\nThe sky has a colour.[^1]\n\n[^1]: notes.txt "The sky is"\n' > answer.md
      test "$MISSION_ATTEMPT" = 1 || sed -i 's/has a colour/is blue/' answer.md
    outputs: [answer.md]
    attempts: 2
    checks: [{run: test -s answer.md}]
  count: {run: "echo '{}' > facts.json", outputs: [facts.json], priority: 1}
