objective: Copy a note, once the operator has answered
inputs: [notes.txt]
deliverables:
  copy: {file: copy.txt, checks: [{contains: sky}]}
tasks:
  read: {run: cp notes.txt read.txt, outputs: [read.txt]}
  copy:
    needs: [read]
    outputs: [copy.txt]
    run: grep -q blue "$MISSION_FEEDBACK" && cp read.txt copy.txt || echo "Which colour?" > "$MISSION_BLOCKED"
