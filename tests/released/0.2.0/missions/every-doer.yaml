objective: Publish the page
authority: deploy
intent: change
decider: model
replan: true
budget: {replans: 1, time: 1h30m, tokens: 100000, hidden: 3}
deliverables:
  page:
    description: The page
    quote: the page
    file: page.md
    checks: [{matches: '^#'}, {review: It is polite.}, {plugin: spelling, with: {language: en}, timeout: 1m}]
  facts: {file: facts.json, reads: [page], checks: [{json_schema: {type: object}}]}
  published:
    checks: [{http: {url: "https://example.com/page", status: 200, contains: Hello}}]
tasks:
  fetch: {fetch: "https://example.com/old", accept: [404], outputs: [old.html]}
  look: {inspect: runtime, outputs: [runtime.json]}
  draft: {model: Write it., needs: [fetch], outputs: [draft.md], priority: 5}
  edit: {agent: Polish it., needs: [draft], outputs: [page.md], requires: [editor], timeout: 2h}
  count: {uses: count, with: {words: true}, needs: [edit], outputs: [facts.json]}
  publish:
    http: {method: PUT, url: "https://example.com/page", json: {title: Hello}, headers: {Authorization: {secret: TOKEN}}}
    needs: [edit]
    authority: deploy
    idempotent: true
    delivers: [published]
