objective: Copy a note on a worker that has a GPU
inputs: [notes.txt]
deliverables:
  copy: {file: copy.txt, checks: [{contains: sky}]}
tasks:
  read: {run: cp notes.txt read.txt, outputs: [read.txt]}
  copy:
    needs: [read]
    outputs: [copy.txt]
    run: cp read.txt copy.txt
    requires: [gpu]
