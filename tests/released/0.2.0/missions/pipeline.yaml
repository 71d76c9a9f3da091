objective: Square the numbers up to {{ params.most }}
params: {most: 2}
env: {WORD: total}
reuse: true
challenge: true
inputs: ["*.txt"]
deliverables:
  total:
    file: total.txt
    checks: [{run: 'test "$(cat total.txt)" = "total 10"'}]
tasks:
  list:
    run: seq "$MISSION_PARAM_MOST" > numbers.txt
    inputs: []
    outputs: [numbers.txt]
  square:
    needs: [list]
    each: {from: numbers.txt}
    only_params: []
    tolerate: 1
    attempts: 1
    run: test "$MISSION_ITEM" != 2 && echo $((MISSION_ITEM * MISSION_ITEM)) > "squares/$MISSION_ITEM"
    outputs: ["squares/{{ item }}"]
  add:
    needs: [square]
    run: awk -v word="$WORD" '{sum += $1} END {print word, sum}' squares/* > total.txt
    outputs: [total.txt]
