// The tabs of SSGN's three graphs, drawn as in the paper's Fig. 5.

const MAX_LISTED_EDGES = 6;

function createGraphPanel(example, explanation, graphKey, zoom, prunedToggle) {
  const graph = explanation.graphs[graphKey], { name, linkedNodes } = GRAPH_TYPES[graphKey];
  const description = `${graphKey.toUpperCase()} is the ${name}. It links ${linkedNodes} that are close together.`;
  if (graph.sparsity === null) return createNote(`${description} This page has no such pair with boxes.`);
  return createHtml("div", { class: "split" },
    createStage(example, explanation, (layout) => drawGraph(layout, graphKey, graph), zoom),
    createHtml("div", { class: "side-panel" },
      createNote(description),
      createEdgeList(computeLayout(example, explanation, 1).nodes, graph),
      createLegend(graphKey, graph, prunedToggle)));
}

function drawGraph(layout, graphKey, graph) {
  const { nodes } = layout;
  const graphNodes = layout.boxedNodes
    .filter((node) => GRAPH_TYPES[graphKey].nodeTypes.includes(node.type))
    .sort((first, second) => graph.weight_sums[second.index] - graph.weight_sums[first.index]);
  const maxWeightSum = Math.max(...graph.weight_sums) || 1;
  const maxRadius = Math.max(3, Math.min(10, 0.09 * layout.width / Math.sqrt(graphNodes.length)));
  const getRadius = (node) => maxRadius * (0.25 + 0.75 * Math.sqrt(graph.weight_sums[node.index] / maxWeightSum));
  // Dividing by the square root amplifies the small weights of a large graph without saturating uniform ones.
  const weightScale = Math.sqrt(Math.max(...graph.edges.flatMap((edge) => edge.slice(2)), 1e-4));
  const incidentEdges = new Map(graphNodes.map((node) => [node.index, []]));

  function drawEdge(firstIndex, secondIndex, attributes, ...children) {
    const [first, second] = [nodes[firstIndex], nodes[secondIndex]];
    const element = first === second
      ? createSvg("circle", { cx: first.x, cy: first.anchorY + getRadius(first), r: 0.8 * getRadius(first) + 2, ...attributes }, children)
      : createSvg("line", { x1: first.x, y1: first.anchorY, x2: second.x, y2: second.anchorY, ...attributes }, children);
    for (const index of [firstIndex, secondIndex]) incidentEdges.get(index).push(element);
    return element;
  }

  const prunedStyle = { class: "edge pruned", "stroke-opacity": Math.min(0.5, 3 / Math.sqrt(graph.pruned_edges.length)) };
  const prunedEdges = state.pruned ? graph.pruned_edges.map((pair) => drawEdge(...pair, prunedStyle)) : [];
  const edges = graph.edges.map((edge) => {
    const strength = Math.max(edge[2], edge[3]) / weightScale;
    const style = { class: "edge active", "stroke-width": 1 + 0.4 * maxRadius * strength, "stroke-opacity": 0.22 + 0.7 * strength };
    const descriptions = getDirectedEdges(edge).map(({ sender, receiver, weight }) =>
      `${nodes[sender].text} → ${nodes[receiver].text}: ${formatNumber(weight, 3)}`);
    return drawEdge(edge[0], edge[1], style, createSvg("title", {}, descriptions.join("\n")));
  });

  const labels = graphNodes.map((node) =>
    createLabel(layout, node, [node.anchorY - getRadius(node) - 4, node.anchorY + getRadius(node) + LABEL_FONT_SIZE]));
  // An image already shows its words, so their labels appear only on hover.
  const isRedundant = (label) => layout.image && label.placement.node.type === "word";
  for (const label of labels.filter(isRedundant)) label.classList.add("collapsed");
  positionLabels(layout, labels.filter((label) => !isRedundant(label)));

  function highlightNode(rank, isHighlighted) {
    scene.classList.toggle("has-highlight", isHighlighted);
    for (const element of [labels[rank], ...incidentEdges.get(graphNodes[rank].index)]) {
      element.classList.toggle("highlighted", isHighlighted);
    }
  }

  const circles = graphNodes.map((node, rank) => createSvg("circle",
    {
      class: `node ${getNodeClass(node)}`, cx: node.x, cy: node.anchorY, r: getRadius(node),
      onmouseenter: () => highlightNode(rank, true), onmouseleave: () => highlightNode(rank, false),
    },
    createSvg("title", {}, `${node.text}: summed weight ${formatNumber(graph.weight_sums[node.index], 2)}`)));
  const scene = drawScene(layout, [graphNodes.map(drawNodeBox), drawMarks(layout), prunedEdges, edges, circles, labels]);
  scene.classList.add("graph");
  return scene;
}

/** Expands an undirected edge row into its one or two directed edges. A negative weight means pruned. */
function getDirectedEdges([first, second, weightToFirst, weightToSecond]) {
  const edges = [
    { sender: second, receiver: first, weight: weightToFirst },
    { sender: first, receiver: second, weight: weightToSecond },
  ];
  return edges.slice(0, first === second ? 1 : 2).filter((edge) => edge.weight >= 0);
}

/** Lists the strongest edges of the copied words, or of the whole graph if they have none. */
function createEdgeList(nodes, graph) {
  const edges = graph.edges.flatMap(getDirectedEdges).sort((first, second) => second.weight - first.weight);
  const copiedEdges = edges.filter(({ sender, receiver }) => nodes[sender].isCopied || nodes[receiver].isCopied);
  const createName = (index) => createHtml("span", { class: getNodeClass(nodes[index]) }, truncateText(nodes[index].text, 24));
  return edges.length > 0 && createHtml("div", { class: "edge-list" },
    createHtml("h4", {}, copiedEdges.length ? "Edges of the copied words" : "Strongest edges"),
    (copiedEdges.length ? copiedEdges : edges).slice(0, MAX_LISTED_EDGES).map(({ sender, receiver, weight }) =>
      createHtml("div", {},
        createHtml("span", {}, createName(sender), " → ", sender === receiver ? "itself" : createName(receiver)),
        createBar(weight), formatNumber(weight, 2))));
}

function createLegend(graphKey, graph, prunedToggle) {
  const createItem = (className, text) => createHtml("span", {}, createHtml("i", { class: `swatch ${className}` }), text);
  const formatSample = (sample, count) => `${sample.length < count ? `${formatNumber(sample.length)} of ` : ""}${formatNumber(count)}`;
  return createHtml("div", { class: "legend" },
    createHtml("h4", {}, "Legend"),
    GRAPH_TYPES[graphKey].nodeTypes.map((type) => [createItem(type, type), type === "word" && createItem("copied", "copied word")]),
    createItem("line active", `${formatSample(graph.edges, graph.edge_count)} connected pairs`),
    createHtml("label", {}, createItem("line pruned", `${formatSample(graph.pruned_edges, graph.pruned_count)} pruned pairs`), prunedToggle),
    createNote("A line's width is its weight, and a node's size is the sum of its edges' weights. Hover over either for the value."));
}
