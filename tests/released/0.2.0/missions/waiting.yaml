objective: Copy a note, once the operator agrees
inputs: notes.txt
deliverables:
  copy: {file: copy.txt, checks: {contains: sky}}
tasks:
  read: {run: cp notes.txt read.txt, outputs: read.txt}
  copy: {run: cp read.txt copy.txt, needs: read, outputs: copy.txt, approval: true}
