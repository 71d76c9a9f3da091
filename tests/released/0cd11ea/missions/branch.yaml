objective: Make addition add, and lower the limit
repository:
  path: calculator
  ref: main
  tests: {run: python run_tests.py, junit: junit.xml}
  must_pass: [test_add]
  apply: branch
deliverables:
  fix: {description: 2 + 3 is 5, checks: [{run: "python -c 'from src.calc import add; assert add(2, 3) == 5'"}]}
tasks:
  # Its first patch passes alone and fails beside the other, so the combined review sends it back.
  add:
    run: |
      if grep -q 'combined tree' "$MISSION_FEEDBACK"; then sed -i 's/a - b/a + b/' src/calc.py
      else sed -i 's/return a - b/from src.limits import MOST; return min(a + b, MOST)/' src/calc.py; fi
    edits: [src/calc.py]
    delivers: [fix]
    attempts: 2
  limit: {run: echo 'MOST = 1' > src/limits.py, edits: [src/limits.py]}
  document: {run: cat src/limits.py >> README, edits: [README], needs: [limit]}
