objective: Find out why the notes never mention grass
intent: diagnose
inputs: [notes.txt]
symptom: {run: grep -q grass notes.txt}
deliverables:
  cause: {file: cause.md, checks: [{contains: sky}]}
tasks:
  look: {run: cp notes.txt cause.md, outputs: [cause.md]}
