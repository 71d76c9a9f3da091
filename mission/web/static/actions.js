// Sends the operator's actions. It is loaded after live.js, and uses its `byId` and `refresh`.
"use strict";

async function act(event) {
  const form = event.target;
  const { post, ask, with: fixed = "{}" } = form.dataset;
  if (!post) return;
  event.preventDefault();
  if (ask && !confirm(ask)) return;
  const body = JSON.stringify({ ...JSON.parse(fixed), ...Object.fromEntries(new FormData(form)) });
  let problem = "";
  try {
    const response = await fetch(post, { method: "POST", headers: { "Content-Type": "application/json" }, body });
    if (response.ok) form.reset();
    else problem = (await response.json()).error;
  } catch {
    problem = "The server did not answer, so this may not have been done.";
  }
  Object.assign(byId("problem"), { textContent: problem, hidden: !problem });
  await refresh();
}

document.addEventListener("submit", act);
