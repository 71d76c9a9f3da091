objective: Copy a note, and have the operator confirm the copy
inputs: [notes.txt]
deliverables:
  copy: {file: copy.txt, checks: [{contains: sky}, {confirm: 'Is this the note?'}]}
tasks:
  read: {run: cp notes.txt read.txt, outputs: [read.txt]}
  copy:
    needs: [read]
    outputs: [copy.txt]
    run: cp read.txt copy.txt
