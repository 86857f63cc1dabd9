// The page of `ssgn explain`: a list of questions, of which only the selected question is parsed and drawn.

const { models, examples } = readData("report");
const FILTERS = {
  all: { title: "All", matches: () => true },
  wrong: { title: "Wrong", matches: ({ results }) => results.some((result) => result.verdict === "wrong") },
  ...(models.length > 1 && { differ: { title: "Differ", matches: ({ results: [first, second] }) => first.answer !== second.answer } }),
};

const rows = examples.map((example, index) => createHtml("button", { class: "row", tabindex: -1, onclick: () => selectExample(index) },
  createHtml("span", { dir: "auto" }, example.question),
  example.results.map((result) => createHtml("small", { class: result.verdict }, result.answer || "no answer")),
  example.image_index !== null && createHtml("small", { class: "file-name" }, example.file_name)));
const questionList = createHtml("nav", { "aria-label": "Questions" }, rows);
const searchInput = createHtml("input", {
  type: "search", placeholder: "Search", "aria-label": "Search", value: state.search,
  oninput: () => applyFilter({ search: searchInput.value }),
});
const filterButtons = Object.entries(FILTERS).map(([key, { title, matches }]) =>
  createHtml("button", { value: key, onclick: () => applyFilter({ filter: key }) },
    title, createHtml("small", {}, ` ${formatNumber(examples.filter(matches).length)}`)));

function applyFilter(changes) {
  updateState(changes);
  const filterKey = Object.hasOwn(FILTERS, state.filter) ? state.filter : "all";
  const query = state.search.trim().toLowerCase();
  for (const [index, example] of examples.entries()) {
    const answers = example.results.map((result) => result.answer);
    const texts = [example.id, example.file_name, example.question, ...example.references, ...answers];
    rows[index].hidden = !(FILTERS[filterKey].matches(example) && texts.some((text) => text.toLowerCase().includes(query)));
  }
  for (const button of filterButtons) button.setAttribute("aria-pressed", button.value === filterKey);
  selectExample(rows[state.example]?.hidden === false ? state.example : rows.findIndex((row) => !row.hidden));
}

/** Only the selected row is a tab stop, so one press of Tab leaves the list. `index` is -1 for no selection. */
function selectExample(index) {
  const previousRow = rows[state.example], row = rows[index];
  previousRow?.removeAttribute("aria-current");
  previousRow?.setAttribute("tabindex", -1);
  row?.setAttribute("aria-current", "true");
  row?.setAttribute("tabindex", 0);
  if (questionList.contains(document.activeElement)) row?.focus({ preventScroll: true });
  updateState({ example: index });
  showDetail(createExampleDetail);
  row?.scrollIntoView({ block: "nearest" });
  scrollTo({ top: 0 });
}

/** Returns the index of the visible row that is `step` rows from the selection, or -1. */
function findAdjacentExample(step) {
  const visibleRows = rows.filter((row) => !row.hidden);
  return rows.indexOf(visibleRows[visibleRows.indexOf(rows[state.example]) + step]);
}

function selectAdjacentExample(step) {
  const index = findAdjacentExample(step);
  if (index >= 0) selectExample(index);
}

function createExampleDetail() {
  const entry = examples[state.example];
  if (!entry) return createNote("No question matches.");
  const example = { ...entry, image: entry.image_index === null ? null : readData(`image-${entry.image_index}`) };
  const references = [...Map.groupBy(example.references, (reference) => reference)]
    .sort((first, second) => second[1].length - first[1].length)
    .map(([reference, { length }]) => createHtml("span", { class: "chip", dir: "auto" },
      reference.trim() || createHtml("i", {}, "not on this page"), length > 1 && createHtml("small", {}, ` ×${length}`)));
  const createStepButton = (label, text, step) => createHtml("button", {
    id: `step-${step}`, "aria-label": label, title: label, "aria-disabled": `${findAdjacentExample(step) < 0}`,
    onclick: () => selectAdjacentExample(step),
  }, text);
  return [
    createHtml("header", {},
      createHtml("div", {},
        createHtml("p", { class: "note source" }, [describeSource(example), `question ${example.id}`].filter(Boolean).join(" · ")),
        createHtml("h2", { dir: "auto" }, example.question),
        references.length > 0 && createNote("Expected ", references)),
      createHtml("div", { class: "button-group" }, createStepButton("Previous question", "↑", -1), createStepButton("Next question", "↓", 1))),
    createHtml("div", { class: "results" }, readData(`explanations-${state.example}`).map((explanation, index) =>
      createResultCard(example, example.results[index], explanation, `model-${index}`, models.length > 1 && models[index].name))),
  ];
}

function createModelSummary({ name, metric }, modelIndex) {
  const scores = examples.map(({ results }) => results[modelIndex].score).filter((score) => score !== null);
  const meanScore = scores.reduce((sum, score) => sum + score, 0) / scores.length;
  return createNote(name, scores.length > 0 && ` · ${formatScore(metric, meanScore, 1)}`);
}

document.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || event.target.closest("[role=tabpanel]")) return;
  event.preventDefault();
  selectAdjacentExample(step);
});
document.body.append(createHtml("div", { class: "report" },
  createHtml("aside", {},
    createHtml("header", {},
      createHtml("h1", {}, document.title), models.map(createModelSummary),
      createHtml("div", { class: "filters" }, filterButtons), searchInput),
    questionList),
  detailContainer));
applyFilter({});
