objective: Write many short notes
deliverables:
  last: {file: last, checks: [{plugin: noted}]}
tasks:
  # A chain shows the tasks to be short.
  a0: {uses: note, needs: [], outputs: [a0]}
  a1: {uses: note, needs: [a0], outputs: [a1]}
  a2: {uses: note, needs: [a1], outputs: [a2]}
  a3: {uses: note, needs: [a2], outputs: [a3]}
  # A slow task cuts its batch short.
  b0: {uses: note, needs: [a3], outputs: [b0]}
  b1: {uses: note, needs: [a3], outputs: [b1]}
  b2: {uses: note, with: {seconds: 1}, needs: [a3], outputs: [b2]}
  b3: {uses: note, needs: [a3], outputs: [b3]}
  b4: {uses: note, needs: [a3], outputs: [b4]}
  b5: {uses: note, needs: [a3], outputs: [b5]}
  c0: {uses: note, needs: [b0, b1, b2, b3, b4, b5], outputs: [c0]}
  c1: {uses: note, needs: [c0], outputs: [c1]}
  c2: {uses: note, needs: [c1], outputs: [c2]}
  c3: {uses: note, needs: [c2], outputs: [c3]}
  gate: {uses: note, approval: true, needs: [c3], outputs: [gate]}
  # These are claimed together.
  d0: {uses: note, needs: [gate], outputs: [d0]}
  d1: {uses: note, needs: [gate], outputs: [d1]}
  d2: {uses: note, needs: [gate], outputs: [d2]}
  d3: {uses: note, needs: [gate], outputs: [d3]}
  last: {uses: note, needs: [d0, d1, d2, d3], outputs: [last]}
