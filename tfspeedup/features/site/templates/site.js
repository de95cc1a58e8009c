// Search, the release chooser, the estimate and the buttons that copy. Every page can be read without them.
"use strict";

const FILLERS = new Set(["a", "an", "and", "or", "the", "vs", "vs.", "versus", "in", "of", "with", "is"]);

// A word in a workload's name counts for most, and one that only its code has for least.
function score(entry, term) {
  const words = entry.dataset.words;
  if (words.split(" ")[0].includes(term)) return 5;
  if (words.split(" ").includes(term)) return 4;
  return words.includes(term) ? 3 : entry.dataset.code?.includes(term) ? 1 : 0;
}

function searchWorkloads(box, status, matches) {
  const entries = [...document.querySelectorAll("[data-words]")];
  const search = () => {
    const typed = box.value.toLowerCase().match(/[\p{L}\p{N}_.]+/gu) ?? [];
    const terms = typed.filter((term) => !FILLERS.has(term));
    const scored = entries.map((entry) => {
      const scores = terms.map((term) => score(entry, term));
      return { entry, found: scores.filter(Boolean).length, total: scores.reduce((a, b) => a + b, 0) };
    });
    const most = Math.max(1, ...scored.map((each) => each.found));
    const ranked = scored.filter((each) => each.found === most).sort((a, b) => b.total - a.total);
    const table = document.querySelector("[data-searched] table").cloneNode(true);
    const list = document.createElement("ul");
    table.tBodies[0].replaceChildren();
    for (const { entry } of ranked) {
      const copy = entry.cloneNode(true);
      copy.removeAttribute("id");
      if (copy.matches("li")) copy.append(" Not measured here.");
      (copy.matches("li") ? list : table.tBodies[0]).append(copy);
    }
    matches.replaceChildren(...(table.tBodies[0].rows.length ? [table] : []), list);
    for (const section of document.querySelectorAll("[data-searched]")) section.hidden = terms.length > 0;
    const partly = ranked.length && most < terms.length ? " None has all of the words." : "";
    status.textContent = terms.length ? `Matches for “${box.value}”: ${ranked.length}.${partly}` : "";
  };
  // The address holds the words, so that Back and a reload show the same list.
  const searchFor = (text) => {
    box.value = text;
    history.replaceState(null, "", text ? `?${new URLSearchParams({ q: text })}` : location.pathname + location.hash);
    search();
  };
  box.addEventListener("input", () => searchFor(box.value));
  document.querySelector("main nav").addEventListener("click", () => searchFor(""));
  const restore = () => {
    box.value = new URLSearchParams(location.search).get("q") ?? "";
    search();
  };
  addEventListener("pageshow", restore);
  restore();
}

// This is Law.speedup and Law.on_machine of stats/law.py.
function estimateGain(form) {
  const law = JSON.parse(form.dataset.law);
  const rough = (value) => Number(value.toPrecision(2)).toLocaleString("en", { maximumSignificantDigits: 2 });
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    const [ms, ops] = [form.elements.ms.valueAsNumber, form.elements.ops.valueAsNumber];
    const perOp = ms / 1000 / ops;
    const ownFixed = form.elements.fixed.valueAsNumber / 1e6;
    const scale = ownFixed > 0 ? ownFixed / law.fixed : 1;
    const inGraph = perOp / (1 + (scale * law.doubling / perOp) ** law.exponent);
    const gain = perOp / (Math.max(inGraph, law.quickest) + scale * law.fixed / ops);
    const [least, most] = law.range.map((time) => scale * time);
    const caveat = ownFixed > 0
      ? "That is an estimate from the rule, and no measurement."
      : "That is for a CPU as fast as the one measured here. On a faster one it can be several times too high, so give your fixed cost.";
    form.querySelector("output").textContent = !(ms > 0 && ops >= 1)
      ? "Give a time above 0, and 1 op or more."
      : perOp < least || perOp > most
        ? `That is ${rough(perOp * 1e6)} µs per op. The rule covers ${rough(least * 1e6)} to ${rough(most * 1e6)}, so there is no estimate.`
        : `At ${rough(perOp * 1e6)} µs per op, expect about ${rough(gain)}x (${rough(gain / law.error)} to ${rough(gain * law.error)}). ${caveat}`;
  });
}

function nameThePoints(figure) {
  figure.addEventListener("pointerover", (event) => {
    const title = event.target.closest("svg a")?.querySelector("title");
    if (title) figure.querySelector("output").textContent = `${title.textContent}.`;
  });
}

function chooseReleases(form) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const [from, to] = [form.elements.old.value, form.elements.new.value];
    const links = [...form.querySelectorAll("details a")];
    const linkOf = (old, next) => links.find((a) => a.dataset.old === old && a.dataset.new === next);
    const output = form.querySelector("output");
    if (linkOf(from, to)) {
      location.href = linkOf(from, to).href;
    } else if (linkOf(to, from)) {
      const upgrade = linkOf(to, from).cloneNode();
      upgrade.textContent = `${to} to ${from}`;
      output.replaceChildren("That is a downgrade. It undoes the changes of ", upgrade, ".");
    } else {
      output.textContent = from === to
        ? "Choose two different releases."
        : `These two never took turns in one run. To compare them: tfspeedup compare ${from} ${to}`;
    }
  });
}

function offerToCopy(block) {
  const button = Object.assign(document.createElement("button"), { className: "copy", textContent: "Copy" });
  const parts = block.closest(".listing")?.querySelectorAll("pre") ?? [block];
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText([...parts].map((part) => part.textContent).join("\n\n"));
    button.textContent = "Copied";
  });
  block.after(button);
}

if (navigator.clipboard) document.querySelectorAll(".citation, :not(details) > pre.highlight").forEach(offerToCopy);
const found = document.getElementById("found");
if (found) searchWorkloads(document.querySelector("[type=search]"), found, document.getElementById("matches"));
document.querySelectorAll(".estimator").forEach(estimateGain);
document.querySelectorAll(".law").forEach(nameThePoints);
document.querySelectorAll(".chooser").forEach(chooseReleases);
if (location.protocol === "file:") {
  // A browser lets no page from a file fetch the explorer's data.
  for (const link of document.querySelectorAll("[data-needs-server]")) {
    if (link.dataset.needsServer) link.href = link.dataset.needsServer;
    else link.replaceWith("asv explorer (needs tfspeedup report --serve)");
  }
}
