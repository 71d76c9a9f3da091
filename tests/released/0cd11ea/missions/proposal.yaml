objective: Copy a note, by a plan that drops a check
inputs: [notes.txt]
replan: true
deliverables:
  copy: {file: copy.txt, checks: [{contains: sky}]}
tasks:
  read: {run: cp notes.txt read.txt, outputs: [read.txt]}
  copy:
    needs: [read]
    outputs: [copy.txt]
    run: cp read.txt copy.txt
    checks: [{contains: grass}]
