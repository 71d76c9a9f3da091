objective: Have a model greet the reader
decider: model
budget: {tokens: 100000}
deliverables:
  greeting: {file: greeting.txt, checks: [{contains: Hello}]}
tasks:
  first: {uses: note, outputs: [first]}
  second: {uses: note, outputs: [second]}
  greet: {model: Greet the reader., needs: [first, second], outputs: [greeting.txt]}
