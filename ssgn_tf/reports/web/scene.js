// Draws an image, or a blank page, with boxes and labels. Coordinates are CSS pixels, so that labels and
// strokes have the same size at every viewport width and zoom level.

const LABEL_FONT_SIZE = 12;
const MIN_FONT_SIZE = 10;
const MAX_LABELS = 80;
const SCENE_MARGIN = 6;
const MARK_PADDINGS = { expected: 5, copied: 2 };

/** Returns the `[width, height]` that an example's boxes refer to. */
function getPageSize({ size, image }) {
  return size.every(Boolean) ? size : (image?.size ?? [3, 2]);
}

/** Converts a `[text, x1, y1, x2, y2]` row to a region in scene coordinates. */
function scaleRegion([text, ...box], scale) {
  const [left, top, right, bottom] = box.map((coordinate) => coordinate * scale);
  return {
    text, left, top, right, bottom,
    hasBox: box.some(Boolean),
    width: right - left, height: bottom - top,
    x: (left + right) / 2, y: (top + bottom) / 2,
  };
}

/** Scales the nodes and marks of `explanation` by `scale` CSS pixels per image pixel. */
function computeLayout(example, explanation, scale) {
  const copiedIndices = new Set(explanation.copied_nodes);
  const expectedIndices = new Set(explanation.diagnosis?.node_indices);
  const joinedIndices = new Set(explanation.joined_nodes);
  const nodes = explanation.nodes.map((row, index) => {
    const region = scaleRegion(row, scale);
    const type = index < explanation.object_count ? "object" : "word";
    return {
      ...region, index, type,
      text: region.text || `${type} ${index + 1}`,
      isJoined: joinedIndices.has(index),
      isCopied: copiedIndices.has(index),
      isExpected: expectedIndices.has(index),
      // The center of an object is often covered by a word, so its graph node is on its top edge.
      anchorY: type === "object" ? Math.max(region.top, 10) : region.y,
    };
  });
  const boxedNodes = nodes.filter((node) => node.hasBox);
  const [width, height] = getPageSize(example).map((length) => length * scale);
  const marks = {
    expected: mergeAdjacentRegions(boxedNodes.filter((node) => node.isExpected)),
    copied: mergeAdjacentRegions((explanation.copied_nodes ?? []).map((index) => nodes[index]).filter((node) => node.hasBox)),
  };
  return { image: example.image, nodes, boxedNodes, marks, width, height };
}

/** Merges each run of consecutive regions that are neighbors on one line, so that a phrase has one outline. */
function mergeAdjacentRegions(regions) {
  const merged = [];
  for (const region of regions) {
    const last = merged.at(-1);
    const isAdjacent = last && region.y > last.top && region.y < last.bottom
      && Math.max(region.left - last.right, last.left - region.right) < region.height;
    merged.push(isAdjacent ? computeUnion([merged.pop(), region]) : region);
  }
  return merged;
}

function computeUnion(regions) {
  const corner = ["left", "top"].map((side) => Math.min(...regions.map((region) => region[side])));
  const oppositeCorner = ["right", "bottom"].map((side) => Math.max(...regions.map((region) => region[side])));
  return scaleRegion([regions.map((region) => region.text).join(" "), ...corner, ...oppositeCorner], 1);
}

function getNodeClass(node) {
  return `${node.type}${node.isExpected ? " expected" : ""}${node.isCopied ? " copied" : ""}`;
}

/** `viewport` is the part of the layout to show; by default, all of it. */
function drawScene(layout, layers, viewport = null) {
  const size = { width: layout.width, height: layout.height };
  const { left, top, width, height } = viewport ?? padRegion({ left: 0, top: 0, ...size }, SCENE_MARGIN);
  return createSvg("svg", { class: "scene", width, height, viewBox: `${left} ${top} ${width} ${height}` },
    createSvg("rect", { class: "background", ...size }),
    layout.image && createSvg("image", { href: layout.image.url, preserveAspectRatio: "none", ...size }),
    layers);
}

function padRegion({ left, top, width, height }, padding) {
  return { left: left - padding, top: top - padding, width: width + 2 * padding, height: height + 2 * padding };
}

function drawRectangle({ left, top, width, height }, className, title) {
  return createSvg("rect", { class: className, x: left, y: top, width, height, rx: 3 }, createSvg("title", {}, title));
}

function drawNodeBox(node) {
  return drawRectangle(node, `box ${node.type}`, node.text);
}

/** Outlines the copied and the expected words. The padding differs so that both show on the same word. */
function drawMarks({ marks }) {
  return Object.entries(marks).map(([type, regions]) => regions.map((region) =>
    drawRectangle(padRegion(region, MARK_PADDINGS[type]), `mark ${type}`, region.text)));
}

/** Substitutes for a missing image: each word is written in its box, or labeled if the box is too small. */
function drawNodeTexts(layout) {
  const texts = layout.boxedNodes.map((node) => {
    const text = truncateText(node.text, 40);
    const fontSize = Math.min(0.8 * node.height, (0.95 * node.width) / measureText(text));
    if (node.type === "word" && fontSize >= MIN_FONT_SIZE) {
      return createSvg("text", { class: "box-text", x: node.x, y: node.y, "font-size": fontSize }, text);
    }
    return node.type === "word"
      ? createLabel(layout, node, [node.y + 4, node.top - 4, node.bottom + LABEL_FONT_SIZE])
      : createLabel(layout, node, [node.top - 4, node.bottom + LABEL_FONT_SIZE]);
  });
  positionLabels(layout, texts.filter((text) => text.placement));
  return texts;
}

/** Creates the label of `node`. `positionLabels` chooses one of its candidate `baselines`. */
function createLabel(layout, node, baselines) {
  const text = truncateText(node.text, 24);
  const halfWidth = (LABEL_FONT_SIZE * measureText(text)) / 2;
  const x = Math.min(Math.max(node.x, halfWidth), layout.width - halfWidth);
  const visibleBaselines = baselines.filter((y) => y >= LABEL_FONT_SIZE - SCENE_MARGIN && y <= layout.height + 2);
  if (!visibleBaselines.length) visibleBaselines.push(LABEL_FONT_SIZE);
  const attributes = { class: `label ${getNodeClass(node)}`, x, y: visibleBaselines[0], "font-size": LABEL_FONT_SIZE };
  return Object.assign(createSvg("text", attributes, text), { placement: { node, x, halfWidth, baselines: visibleBaselines } });
}

/** Moves each label to its first baseline that overlaps no earlier label and no other word's mark, or hides it. */
function positionLabels(layout, labels) {
  const getPriority = ({ placement: { node } }) => 2 * node.isCopied + node.isExpected;
  const markedNodes = layout.boxedNodes.filter((node) => node.isCopied || node.isExpected);
  const occupiedRegions = [];
  for (const label of labels.toSorted((first, second) => getPriority(second) - getPriority(first))) {
    const { node, x, halfWidth, baselines } = label.placement;
    const obstacles = [...occupiedRegions, ...markedNodes.filter((other) => other !== node)];
    const region = occupiedRegions.length < MAX_LABELS && baselines
      .map((y) => ({ left: x - halfWidth - 2, right: x + halfWidth + 2, top: y - LABEL_FONT_SIZE + 1, bottom: y + 1 }))
      .find((candidate) => !obstacles.some((obstacle) => hasOverlap(candidate, obstacle)));
    if (region) {
      label.setAttribute("y", region.bottom - 1);
      occupiedRegions.push(region);
    } else label.classList.add("collapsed");
  }
}

function hasOverlap(first, second) {
  return first.left < second.right && second.left < first.right && first.top < second.bottom && second.top < first.bottom;
}

/**
 * Creates a container whose scene depends on its width. `drawStages` calls `drawContent(layout)` once the
 * container is in the document.
 */
function createStage(example, explanation, drawContent, zoom = 1) {
  // The horizontal scrollbar of a tall page is out of view, so a zoomed page also pans by dragging.
  const stage = createHtml("div", {
    class: zoom > 1 ? "stage pannable" : "stage",
    onmousemove: (event) => {
      if (zoom <= 1 || event.buttons !== 1) return;
      stage.scrollBy(-event.movementX, 0);
      scrollBy(0, -event.movementY);
    },
  });
  stage.draw = () => {
    const scale = (zoom * stage.clientWidth - 2 * SCENE_MARGIN - 1) / getPageSize(example)[0];
    stage.replaceChildren(drawContent(computeLayout(example, explanation, scale)));
  };
  return stage;
}

function drawStages(container) {
  for (const stage of container.querySelectorAll(".stage")) stage.draw();
}
