objective: Write a note in each state that an attempt can be in
deliverables:
  last: {file: last, checks: [{plugin: noted}]}
tasks:
  done: {run: echo done > done, outputs: [done]}
  running: {uses: note, with: {hold: running}, requires: [spare], needs: [done], outputs: [running]}
  reported:
    uses: note
    with: {hold: reported}
    requires: [spare]
    needs: [done]
    outputs: [reported]
    checks: [{plugin: noted}]
  gate: {uses: note, approval: true, needs: [done], outputs: [gate]}
  claimed: {run: cp gate claimed, needs: [gate], outputs: [claimed]}
  last: {uses: note, needs: [running, reported, claimed], outputs: [last]}
