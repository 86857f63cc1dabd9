// The page of `ssgn inspect`: a dataset's tables and word clouds.

const CLOUD_HEIGHT = 360;
const MIN_CLOUD_FONT_SIZE = 11;

function createSection(title, description, ...content) {
  return createHtml("section", { class: "card" }, createHtml("h3", {}, title), createNote(description), content);
}

/** On a narrow screen each row becomes a list, in which `data-column` labels each cell. */
function createTable(columns, rows, className = "numeric") {
  return createHtml("table", { class: `data-table ${className}` },
    createHtml("thead", {}, createHtml("tr", {}, columns.map((column) => createHtml("th", {}, column)))),
    createHtml("tbody", {}, rows.map((cells) => createHtml("tr", {}, cells.map((cell, index) =>
      createHtml("td", { "data-column": columns[index] }, cell))))));
}

function createStatistic(value, caption) {
  return createHtml("div", { class: "card statistic" }, createHtml("b", {}, value), caption);
}

/** Positions the words by descending count, each at the first free point on a spiral from the center. */
function drawWordCloud(wordCounts, width) {
  const occupiedRegions = [], words = [];
  for (const [rank, [word, count]] of wordCounts.entries()) {
    const text = truncateText(word, 20), unitWidth = measureText(text);
    const emphasis = (count / wordCounts[0][1]) ** 0.7 * Math.min(1, (8 / (rank + 1)) ** 0.6);
    const fontSize = Math.min(MIN_CLOUD_FONT_SIZE + 0.07 * width * emphasis, (0.7 * width) / unitWidth);
    const halfWidth = (fontSize * unitWidth) / 2 + 3;
    for (let angle = 0; angle < 260; angle += 0.1) {
      const x = (width / CLOUD_HEIGHT) * angle * Math.cos(angle + rank), y = angle * Math.sin(angle + rank);
      const overlaps = (other) => Math.abs(other.x - x) <= other.halfWidth + halfWidth
        && Math.abs(other.y - y) <= 0.54 * (other.fontSize + fontSize);
      const isOutside = Math.abs(x) + halfWidth > width / 2 || Math.abs(y) + fontSize / 2 > CLOUD_HEIGHT / 2;
      if (isOutside || occupiedRegions.some(overlaps)) continue;
      occupiedRegions.push({ x, y, halfWidth, fontSize });
      words.push(createSvg("text", { class: `color-${rank % 4}`, x, y, "font-size": fontSize },
        text, createSvg("title", {}, `${word}: ${formatNumber(count)}`)));
      break;
    }
  }
  return createSvg("svg", { class: "cloud", viewBox: `${-width / 2} ${-CLOUD_HEIGHT / 2} ${width} ${CLOUD_HEIGHT}` }, words);
}

function createCloudSection(title, description, wordCounts) {
  const width = Math.min(560, innerWidth - 60);
  return createSection(title, description, wordCounts.length ? drawWordCloud(wordCounts, width) : createNote("There are none."));
}

function createUnalignedSection(labels) {
  return labels.length > 0 && createSection(
    `${formatCount(labels.length, "label")} could not be aligned`,
    "These labels match no text that was read, so they give no words to copy. Correct the label, or check the OCR.",
    createTable(["File", "Field", "Label", "Nearest text"],
      labels.map((label) => [label.file || label.location, label.field, label.label, label.nearest_text || "–"]), "unaligned"));
}

function createOverview({ name, summary, sources, question_words: questionWords, answer_words: answerWords }) {
  const getSourceName = (source) => source.name || "unnamed";
  const graphColumns = Object.entries(GRAPH_TYPES).map(([key, { title }]) => `${title} (${key.toUpperCase()})`);
  return createHtml("main", { class: "overview" },
    createHtml("div", {}, createHtml("h1", {}, document.title), createNote(name)),
    createHtml("div", { class: "statistics" },
      createStatistic(formatNumber(summary.examples), "examples"),
      createStatistic(formatNumber(summary.images), "images"),
      createStatistic(formatPercent(summary.copyable), "of the answers can be copied from the words"),
      createStatistic(formatPercent(summary.reachable), `can be copied within the cap of “${summary.config}”`),
      createStatistic(formatPercent(summary.trainable), `of the labels give a training target with “${summary.label_config}”`)),
    createUnalignedSection(summary.unaligned),
    createHtml("div", { class: "columns" },
      createSection("Words per image", "As in the paper's Table I. Lines are split into words.",
        createTable(["OCR", "Images", "Total", "Mean", "Min", "Max"], sources.map(({ words, ...source }) => [
          getSourceName(source), formatNumber(words.images), formatNumber(words.total),
          formatNumber(words.mean, 2), formatNumber(words.min), formatNumber(words.max),
        ]))),
      createSection("Sparsity", `As in Table VI: the percentage of pairs pruned at the thresholds and caps of “${summary.config}”.`,
        createTable(["OCR", ...graphColumns], sources.map((source) =>
          [getSourceName(source), ...Object.keys(GRAPH_TYPES).map((key) => formatPercent(source.sparsity[key], 2))])))),
    createSection("Sparsity of the token graph (TSG) by word count", "As in Table VII.",
      createTable(["OCR", "Threshold", "Sparsity up to it", "Examples up to it", "Sparsity above it", "Examples above it"],
        sources.flatMap((source) => source.by_word_count.map(([threshold, ...percentages]) =>
          [getSourceName(source), `${threshold} words`, ...percentages.map((value) => formatPercent(value, 2))])))),
    createHtml("div", { class: "columns" },
      createCloudSection("Words of the questions", "As in Fig. 8, without stop words. Hover over a word for its count.", questionWords),
      createCloudSection("Words of the answers", "From the most frequent answer of each example.", answerWords)));
}

document.body.append(createOverview(readData("overview")));
