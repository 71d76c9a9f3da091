objective: Copy a note, at the second try
inputs: [notes.txt]
deliverables:
  copy: {file: copy.txt, checks: [{contains: sky}]}
tasks:
  read: {run: cp notes.txt read.txt, outputs: [read.txt]}
  copy: {run: exit 1, needs: [read], outputs: [copy.txt]}
