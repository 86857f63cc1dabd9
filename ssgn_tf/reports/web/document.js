// The Document and Words tabs, and the excerpts that show the marked words without scrolling.

const EXCERPT_WIDTH = 420;
const EXCERPT_MAX_HEIGHT = 110;
const EXCERPT_TEXT_HEIGHT = 22;

function hasScene(example, { nodes }) {
  return Boolean(example.image) || nodes.some(([, ...box]) => box.some(Boolean));
}

/** Draws the image with only the marks. Without an image, it draws every box and word. */
function drawDocument(layout, viewport = null) {
  const layers = layout.image ? drawMarks(layout) : [layout.boxedNodes.map(drawNodeBox), drawMarks(layout), drawNodeTexts(layout)];
  return drawScene(layout, layers, viewport);
}

function createDocumentPanel(example, explanation, zoom) {
  const unboxedWords = computeLayout(example, explanation, 1).nodes.filter((node) => node.type === "word" && !node.hasBox);
  return [
    hasScene(example, explanation) && createStage(example, explanation, drawDocument, zoom),
    unboxedWords.length > 0 && createWordList("Words without a box", unboxedWords),
    !explanation.nodes.length && createNote("No words were read."),
  ];
}

function createWordsPanel(example, explanation, zoom) {
  const { nodes } = computeLayout(example, explanation, 1);
  const boxes = new Map();
  const stage = hasScene(example, explanation) && createStage(example, explanation, (layout) => {
    for (const node of layout.boxedNodes) boxes.set(node.index, drawNodeBox(node));
    return drawScene(layout, [[...boxes.values()], drawMarks(layout), !layout.image && drawNodeTexts(layout)]);
  }, zoom);
  const getListeners = (node) => ({
    onmouseenter: () => boxes.get(node.index)?.classList.add("highlighted"),
    onmouseleave: () => boxes.get(node.index)?.classList.remove("highlighted"),
    onclick: () => boxes.get(node.index)?.scrollIntoView({ block: "center", inline: "center" }),
  });
  const objects = nodes.filter((node) => node.type === "object");
  return createHtml("div", { class: "split" },
    createHtml("div", { class: "side-panel", tabindex: 0 },
      createWordList("Words read", nodes.filter((node) => node.type === "word"), getListeners),
      objects.length > 0 && createWordList("Objects", objects, getListeners)),
    stage);
}

/** Lists `nodes` in order, and starts a new line where the page does. */
function createWordList(title, nodes, getListeners = () => ({})) {
  const lines = [];
  for (const [index, node] of nodes.entries()) {
    const previous = nodes[index - 1];
    if (!previous || node.y < previous.top || node.y > previous.bottom) lines.push([]);
    lines.at(-1).push(!node.isJoined && " ", createHtml("span", { class: getNodeClass(node), ...getListeners(node) }, node.text));
  }
  return createHtml("div", { class: "word-list" },
    createHtml("h4", {}, title),
    lines.length ? lines.map((line) => createHtml("p", { dir: "auto" }, line)) : createNote("None."));
}

/** Creates a button that shows the image around the marks of `markType`, and scrolls to them when pressed. */
function createExcerpt(example, explanation, markType, caption, onclick) {
  const regions = computeLayout(example, explanation, 1).marks[markType];
  if (!example.image || !regions.length) return null;
  // Later marks may be repetitions far from the first, so only its neighboring lines are included.
  const [first] = regions, textHeight = Math.max(Math.min(first.height, first.width), 1);
  const { left, top, right, bottom } = computeUnion(regions.filter((region) => Math.abs(region.y - first.y) <= 6 * textHeight));
  const [contentWidth, contentHeight] = [right - left + textHeight, bottom - top + 1.6 * textHeight];
  const scale = Math.min(EXCERPT_TEXT_HEIGHT / textHeight, EXCERPT_WIDTH / contentWidth, EXCERPT_MAX_HEIGHT / contentHeight);
  const layout = computeLayout(example, explanation, scale);
  const [width, height] = [Math.min(EXCERPT_WIDTH, layout.width), contentHeight * scale];
  // A value's key usually precedes it, so most of the context is taken from the left.
  const viewportLeft = (right + textHeight / 2) * scale - width + 0.1 * (width - contentWidth * scale);
  const viewport = {
    left: Math.min(Math.max(viewportLeft, 0), layout.width - width), top: ((top + bottom) * scale - height) / 2, width, height,
  };
  return createHtml("button", { class: "excerpt", title: "Show on the page", onclick },
    createHtml("small", {}, createHtml("i", { class: `swatch outline ${markType}` }), caption),
    drawDocument(layout, viewport));
}
