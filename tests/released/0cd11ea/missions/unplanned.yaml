objective: Copy a note, as a model plans once a verifier has asked it
inputs: [notes.txt]
deliverables:
  copy: {file: copy.txt, checks: [{contains: sky}]}
