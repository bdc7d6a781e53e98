// One launch, and perhaps one of the user's lines, is selected. Each element says which it belongs to.
const selection = { launch: document.querySelector(".launch")?.dataset.launches, line: undefined };
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const words = (text) => text?.split(" ") ?? [];

async function unpack(section) {
  const packed = section.querySelector('script[type="application/gzip"]');
  if (!packed) return;
  const bytes = Uint8Array.from(atob(packed.textContent), (character) => character.charCodeAt(0));
  packed.remove();
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  section.innerHTML = await new Response(stream).text();
}

function paint() {
  const { launch, line } = selection;
  for (const element of all(".selected, .hit")) element.classList.remove("selected", "hit");
  for (const element of all(`[data-launches~="${launch}"]`)) element.classList.add("selected");
  for (const element of all(`[data-lines~="${line}"]`)) element.classList.add("hit");
  for (const element of all("[data-only]")) element.hidden = !words(element.dataset.only).includes(launch);
  const row = document.querySelector(".launch.selected");
  document.body.style.setProperty("--chosen", row?.style.getPropertyValue("--hue") ?? "");
  timeline.select(Number(launch));
}

// Scrolls each pane to the selection, except the one that was clicked.
function reveal(clicked) {
  for (const each of all("[data-open]")) {
    if (!each.contains(clicked)) each.open = words(each.dataset.open).includes(selection.launch);
  }
  for (const pane of all(".scrolls").filter((each) => each.offsetParent && !each.contains(clicked))) {
    const target = [".hit.selected", ".hit", ".selected"].map((kind) => pane.querySelector(kind)).find(Boolean);
    if (!target) continue;
    const [inner, outer] = [target, pane].map((each) => each.getBoundingClientRect());
    if (inner.top < outer.top || inner.top + Math.min(inner.height, 200) > outer.bottom) {
      pane.scrollTop += inner.top - outer.top - outer.height / 4;
    }
    if (target instanceof SVGElement && (inner.left < outer.left || inner.right > outer.right)) {
      pane.scrollLeft += inner.left - outer.left - outer.width / 2;
    }
  }
}

function select(launch, line, clicked) {
  Object.assign(selection, { launch: launch ?? selection.launch, line });
  paint();
  reveal(clicked);
}

async function show() {
  const links = all("nav a");
  const current = links.find((link) => link.hash === location.hash) ?? links[0];
  for (const link of links) link.ariaCurrent = link === current ? "page" : null;
  for (const view of all(".view")) view.hidden = `#${view.dataset.view}` !== current.hash;
  const view = document.querySelector(".view:not([hidden])");
  await Promise.all([view, document.getElementById("details")].map(unpack));
  if (view.querySelector(".timeline")) timeline.attach(view, (launch) => select(String(launch), undefined, view));
  select(selection.launch, selection.line);
  document.body.dataset.shown = view.dataset.view;
}

document.addEventListener("click", ({ target }) => {
  const element = target.closest("[data-launches], [data-lines]");
  if (!element) return;
  const launches = words(element.dataset.launches);
  const line = words(element.dataset.lines).at(-1);
  // A line that is clicked again moves on to the next launch that it is a part of.
  const place = launches.indexOf(selection.launch);
  const next = place < 0 ? 0 : place + Number(line !== undefined && line === selection.line);
  select(launches[next % launches.length], line, target);
});

document.getElementById("search").addEventListener("input", ({ target }) => {
  const wanted = target.value.toLowerCase();
  for (const row of all(".launch")) row.hidden = !row.textContent.toLowerCase().includes(wanted);
});

document.getElementById("order").addEventListener("change", ({ target }) => {
  const rows = all(".launch").sort((a, b) => a.dataset[target.value] - b.dataset[target.value]);
  rows[0]?.parentElement.append(...rows);
});

addEventListener("hashchange", show);
show();
