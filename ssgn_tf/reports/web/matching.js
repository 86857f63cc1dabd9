// Graph VQA: the question's dependency parse, and the matching weight of each word with each object.

function createMatchingPanel(example, explanation) {
  const { parse, matching } = explanation;
  const { nodes, boxedNodes } = computeLayout(example, explanation, 1);
  const objects = nodes.slice(0, matching[0].length);
  const boxes = new Map();

  /** Shades each object by its entry in `weights`; null removes the shading. */
  function shadeObjects(weights) {
    for (const [index, box] of boxes) box.style.fillOpacity = weights ? 0.85 * (weights[index] ?? 0) : "";
  }

  const table = createHtml("table", { class: "matching", onmouseleave: () => shadeObjects(null) },
    createHtml("tr", {}, createHtml("td"), objects.map((node) =>
      createHtml("th", { scope: "col" }, createHtml("span", {}, `${node.index + 1} ${truncateText(node.text, 26)}`)))),
    matching.map((weights, rowIndex) => createHtml("tr", { onmouseenter: () => shadeObjects(weights) },
      createHtml("th", { scope: "row" }, parse[rowIndex][0]),
      weights.map((weight, columnIndex) => createHtml("td", {
        title: `${parse[rowIndex][0]}, ${objects[columnIndex].text}: ${formatNumber(weight, 3)}`,
        style: { background: `color-mix(in srgb, var(--object) ${100 * weight}%, var(--surface-muted))` },
      })))));
  const stage = createStage(example, explanation, (layout) => {
    for (const node of layout.boxedNodes) boxes.set(node.index, drawNodeBox(node));
    return drawScene(layout, [[...boxes.values()], layout.boxedNodes.map((node) => drawObjectNumber(layout, node))]);
  });
  const isTruncated = matching.length < parse.length || objects.length < nodes.length;
  return [
    createHtml("h4", {}, "Parse"), createHtml("div", { class: "scrollable" }, drawParse(parse)),
    createHtml("div", { class: "matching-panel" },
      createHtml("div", {}, objects.length === 0 ? createNote("There are no objects to match.") : [
        createHtml("h4", {}, "Matching weights, from 0 to 1"), createHtml("div", { class: "scrollable" }, table),
        isTruncated && createNote(`The first ${matching.length} words and ${objects.length} objects.`),
      ]),
      boxedNodes.length > 0 && createHtml("div", { class: "matching-scene" },
        createHtml("h4", {}, "Scene"), stage, createNote("Hover over a word in the table to see its matches here."))),
  ];
}

/** Draws the number at the object's center, or in its corner if it contains another object. */
function drawObjectNumber(layout, node) {
  const isContained = (other) => other.width < node.width
    && Math.abs(other.x - node.x) < node.width / 2 && Math.abs(other.y - node.y) < node.height / 2;
  const position = layout.boxedNodes.some(isContained) ? { x: node.left + 11, y: node.top + 10 } : { x: node.x, y: node.y };
  return createSvg("text", { class: "box-text object", "font-size": 14, ...position }, `${node.index + 1}`);
}

/** Draws the words in a row with their relations, and an arc from each head to its dependent. */
function drawParse(parse) {
  let totalWidth = 0;
  const centers = parse.map(([word, , relation]) => {
    const width = Math.max(15 * measureText(word), 11 * measureText(relation)) + 22;
    totalWidth += width;
    return totalWidth - width / 2;
  });
  const getArcHeight = (index, head) => (head ? 16 * Math.sqrt(Math.abs(head - 1 - index)) + 4 : 0);
  const baseline = Math.max(...parse.map(([, head], index) => getArcHeight(index, head))) + 6;
  return createSvg("svg", { width: totalWidth, height: baseline + 42 },
    parse.map(([word, head, relation], index) => {
      const x = centers[index], top = baseline - 1.33 * getArcHeight(index, head);
      const startX = head && centers[head - 1] + 6 * Math.sign(index + 1 - head);
      return [
        head > 0 && createSvg("path", { class: "arc", d: `M${startX} ${baseline}C${startX} ${top} ${x} ${top} ${x} ${baseline - 4}` }),
        head > 0 && createSvg("path", { class: "arrowhead", d: `M${x} ${baseline + 1}l-4 -8h8z` }),
        createSvg("text", { class: "parse-word", x, y: baseline + 18 }, word),
        createSvg("text", { class: "parse-relation", x, y: baseline + 34 }, relation),
      ];
    }));
}
