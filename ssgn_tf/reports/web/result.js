// The result card of the report and the UI: a model's answer, its warnings and the tabs.

const ZOOM_LEVELS = [0.25, 0.35, 0.5, 0.7, 1, 1.5, 2, 3, 4];
const METRIC_NAMES = { accuracy: "accuracy", anls: "ANLS", exact: "exact match" };
const DIAGNOSES = {
  model: () => ["Model error.", "The OCR read the expected answer, and the model did not give it."],
  absent: () => ["Model error.", "The label says that the value is not on this page."],
  other_page: (page) => ["Model error.", `The OCR read the expected answer on page ${page}, and the model chose another page.`],
  cap: () => ["Input cap.", "The OCR read the expected answer, but it lies beyond the model's cap on words (caps.ocr)."],
  partial_word: (text) => ["Model limit.", `The OCR read the expected answer as part of “${text}”, which this model cannot split.`],
  ocr: (text) => ["OCR error.", `The expected answer is not among the words read; the nearest text is “${text}”. If the page shows that text, correct the label.`],
  ocr_and_model: (text) => ["OCR and model error.", `The OCR read the expected answer as “${text}”, and the model did not copy that text.`],
  ocr_missed: () => ["OCR error.", "Nothing that the OCR read is close to the expected answer. It was missed, or it is not printed on this page."],
};

const detailContainer = createHtml("main", { class: "detail" });
let createDetail = () => [];

/** Sets the function that builds the content of `detailContainer`, and renders it. */
function showDetail(createContent) {
  createDetail = createContent;
  renderDetail();
}

/** Rebuilds the content from `state`, and preserves the focus and the scroll position. */
function renderDetail() {
  const focusedId = document.activeElement.id, scrollTop = scrollY;
  detailContainer.replaceChildren();
  populateElement(detailContainer, {}, [createDetail()]);
  drawStages(detailContainer);
  scrollTo({ top: scrollTop });
  document.getElementById(focusedId)?.focus({ preventScroll: true });
}

function changeView(changes) {
  updateState(changes);
  renderDetail();
}

let viewportWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== viewportWidth) drawStages(detailContainer);
  viewportWidth = innerWidth;
});

function formatScore(metric, score, digits = 0) {
  return `${METRIC_NAMES[metric]} ${metric === "anls" ? formatNumber(score, 2 + digits) : formatPercent(100 * score, digits)}`;
}

/** Describes the file, page and orientation of `example`. */
function describeSource({ file_name: fileName, page, page_count: pageCount, rotation }) {
  const pageText = pageCount > 1 ? `page ${page} of ${pageCount}` : page > 1 && `page ${page}`;
  return [fileName, pageText, rotation > 0 && "rotated upright"].filter(Boolean).join(" · ");
}

/** `explanation` is null if the model rejected the row. `cardId` prefixes the ids of the controls. */
function createResultCard(example, result, explanation, cardId, title = null) {
  const heading = title && createHtml("h3", {}, title);
  if (!explanation) {
    return createHtml("section", { class: "card" }, heading, createHtml("p", { class: "error" }, `No answer: ${result.error}`));
  }

  function scrollToMark(markType) {
    if (!document.querySelector(`#${cardId} .stage .mark.${markType}`)) changeView({ tab: "document" });
    document.querySelector(`#${cardId} .stage .mark.${markType}`).scrollIntoView({ block: "center", inline: "center" });
  }

  const isSpatial = !explanation.matching;
  const excerpts = [["copied", "Copied"], ["expected", "Expected"]].map(([markType, caption]) =>
    createExcerpt(example, explanation, markType, caption, () => scrollToMark(markType))).filter(Boolean);
  return createHtml("section", { class: "card", id: cardId }, heading,
    createAnswerRow(result, explanation),
    explanation.diagnosis && createDiagnosis(explanation.diagnosis),
    createWarnings(example, result),
    excerpts.length > 0 && createHtml("div", { class: "excerpts" }, excerpts),
    isSpatial ? createTabs(example, explanation, cardId) : createMatchingPanel(example, explanation));
}

function createAnswerRow(result, explanation) {
  const copiedWords = (explanation.copied_nodes ?? []).map((index) => explanation.nodes[index][0]);
  const isPartial = result.score > 0 && result.score < 1;
  return createHtml("div", { class: "answer-row" },
    createHtml("span", { class: "answer", dir: "auto" }, highlightCopiedText(result.answer, copiedWords)),
    result.score !== null && createHtml("span", { class: `badge ${result.verdict}` },
      isPartial ? formatScore(result.metric, result.score) : result.verdict),
    createHtml("span", { class: "confidence" }, "confidence", createBar(result.confidence), formatNumber(result.confidence, 2)));
}

/** Wraps each copied word of `answer` in a `mark` element. The words occur in the answer in order. */
function highlightCopiedText(answer, copiedWords) {
  if (!answer) return createHtml("i", {}, "No answer on this page");
  const parts = [];
  let remainder = answer;
  for (const word of copiedWords) {
    const wholeWordStart = ` ${remainder} `.indexOf(` ${word} `);
    const start = remainder.trimStart().startsWith(word) || wholeWordStart < 0 ? remainder.indexOf(word) : wholeWordStart;
    if (start < 0) continue;
    parts.push(remainder.slice(0, start), createHtml("mark", {}, word));
    remainder = remainder.slice(start + word.length);
  }
  return [parts, remainder];
}

function createDiagnosis({ cause, text }) {
  const [title, description] = DIAGNOSES[cause](text);
  return createHtml("p", { class: "diagnosis" }, createHtml("b", {}, title), " ", description);
}

function createWarnings(example, result = {}) {
  const unreadCount = example.unread_region_count;
  // An export without `input_truncated` reports both causes as `truncated`.
  const answerWarning = result.input_truncated === null
    ? "The input was truncated at a cap, or the answer at the step limit."
    : !result.input_truncated && "The answer was truncated at the model's step limit.";
  return [
    example.has_much_unread_text && `${formatCount(unreadCount, "region")} of text could not be read. If the page uses another script, pass --ocr-language.`,
    result.input_truncated && "The input was truncated at a cap, so the model received only part of the page or the question.",
    result.truncated && answerWarning,
  ].filter(Boolean).map((text) => createHtml("p", { class: "warning" }, text));
}

function createTabs(example, explanation, cardId) {
  const zoom = ZOOM_LEVELS.includes(state.zoom) ? state.zoom : 1;
  const prunedToggle = createHtml("input", {
    type: "checkbox", id: `${cardId}-pruned`, checked: Boolean(state.pruned),
    onchange: () => changeView({ pruned: Number(!state.pruned) }),
  });
  const wordCount = explanation.nodes.length - explanation.object_count - (explanation.joined_nodes?.length ?? 0);
  const graphs = Object.entries(explanation.graphs).filter(([key]) => explanation.object_count > 0 || key === "tsg");
  const tabs = [
    {
      key: "document", title: "Document", subtitle: example.image ? "image" : "layout only",
      createPanel: () => createDocumentPanel(example, explanation, zoom),
    },
    {
      key: "words", title: "Words", subtitle: `${formatNumber(wordCount)} read`,
      createPanel: () => createWordsPanel(example, explanation, zoom),
    },
    ...graphs.map(([key, { sparsity }]) => ({
      key, title: GRAPH_TYPES[key].title,
      subtitle: `${key.toUpperCase()} · ${sparsity === null ? "no pairs" : `${formatPercent(sparsity)} pruned`}`,
      createPanel: () => createGraphPanel(example, explanation, key, zoom, prunedToggle),
    })),
  ];
  const selectedTab = tabs.find((tab) => tab.key === state.tab) ?? tabs[0];

  function handleKeyDown(event) {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const { key } = tabs.at((tabs.indexOf(selectedTab) + step) % tabs.length);
    changeView({ tab: key });
    document.getElementById(`${cardId}-${key}`).focus();
  }

  const buttons = tabs.map((tab) => createHtml("button",
    {
      role: "tab", id: `${cardId}-${tab.key}`, "aria-selected": `${tab === selectedTab}`,
      tabindex: tab === selectedTab ? 0 : -1, onclick: () => changeView({ tab: tab.key }),
    },
    createHtml("b", {}, tab.title), createHtml("small", {}, tab.subtitle)));
  return [
    createHtml("div", { class: "toolbar" },
      createHtml("div", { role: "tablist", "aria-label": "Views", onkeydown: handleKeyDown }, buttons),
      hasScene(example, explanation) && createZoomControls(zoom, cardId)),
    createHtml("div", { role: "tabpanel", "aria-labelledby": `${cardId}-${selectedTab.key}` }, selectedTab.createPanel()),
  ];
}

function createZoomControls(zoom, cardId) {
  const levelIndex = ZOOM_LEVELS.indexOf(zoom);

  function setZoom(level) {
    changeView({ zoom: level });
    for (const stage of detailContainer.querySelectorAll(".stage")) {
      const markCenter = stage.querySelector(".mark.copied")?.getBBox().x ?? stage.scrollWidth / 2;
      stage.scrollLeft = markCenter - stage.clientWidth / 2;
    }
  }

  // `aria-disabled` keeps the focus on a button that reaches the last level; `disabled` would drop it.
  const createButton = (key, label, text, level) => createHtml("button",
    { id: `${cardId}-zoom-${key}`, "aria-label": label, title: label, "aria-disabled": `${!level}`, onclick: () => level && setZoom(level) },
    text);
  return createHtml("div", { class: "button-group" },
    createButton("out", "Zoom out", "−", ZOOM_LEVELS[levelIndex - 1]),
    createButton("reset", "Fit to width", formatPercent(100 * zoom, 0), 1),
    createButton("in", "Zoom in", "+", ZOOM_LEVELS[levelIndex + 1]));
}
