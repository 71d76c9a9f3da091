objective: Copy a note word by word, once the operator agrees
inputs: [notes.txt]
deliverables:
  copy: {file: copy.txt, checks: [{contains: sky}]}
tasks:
  # It has so many outputs that the next task's claim names them as a set.
  many: {run: "mkdir -p many && cd many && touch $(seq 101)", outputs: [many/]}
  split: {needs: [many], run: "tr ' ' '\\n' < notes.txt > words.txt", outputs: [words.txt]}
  word:
    needs: [split]
    each: {from: words.txt}
    run: echo "$MISSION_ITEM" > "words/$MISSION_INDEX"
    outputs: ["words/{{ index }}"]
  agree: {run: touch agreed, approval: true, outputs: [agreed]}
  again:
    needs: [word, agree]
    each: {of: word}
    run: cp "words/$MISSION_INDEX" again/
    outputs: ["again/{{ index }}"]
  copy: {needs: [again], run: "echo $(cat again/*) > copy.txt", outputs: [copy.txt]}
