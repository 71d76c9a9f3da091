objective: Write two notes with one attempt
budget: {attempts: 1}
deliverables:
  second: {file: second, checks: [{plugin: noted}]}
tasks:
  first: {uses: note, outputs: [first]}
  second: {uses: note, needs: [first], outputs: [second]}
