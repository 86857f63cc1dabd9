// The page of `ssgn ui`: upload a file once, then ask questions about it.

const settings = readData("settings");
let upload = null; // A promise of the current file's preview. It resolves to null if the upload fails.
let uploadController = new AbortController();
let questionController = new AbortController();

const fileInput = createHtml("input", {
  type: "file", hidden: true,
  onchange: () => {
    const [file] = fileInput.files;
    fileInput.value = ""; // Otherwise choosing the same file again fires no event.
    if (file) uploadFile(file);
  },
});
const fileButton = createHtml("button", { class: "button", onclick: () => fileInput.click() }, "Choose file");
const removeButton = createHtml("button", { class: "button", hidden: true, onclick: removeFile }, "Remove file");
const questionInput = createHtml("input", {
  type: "text", "aria-label": "Question", placeholder: "what is the total?", dir: "auto", value: state.question,
});

/** Returns the JSON reply, or throws an error with the server's message. */
async function sendRequest(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server did not respond. Check that ssgn ui is still running.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function createStatus(text, isPending = false) {
  return createHtml("div", { class: "answer-row" }, createHtml("p", { class: isPending ? "status pending" : "status" }, text));
}

function createError(message) {
  return createHtml("div", { class: "answer-row" }, createHtml("p", { class: "error", role: "alert" }, message));
}

function showDropZone(message = null) {
  showDetail(() => [
    message && createHtml("section", { class: "card" }, message),
    createHtml("button", { class: "drop-zone", onclick: () => fileInput.click() },
      createHtml("b", {}, "Drop an image or a PDF here"), "or paste one, or click to choose a file"),
  ]);
}

function createHeading(example, question = null) {
  return createHtml("header", {}, createHtml("div", {},
    createHtml("p", { class: "note source" }, describeSource(example)), question && createHtml("h2", { dir: "auto" }, question)));
}

/** Shows the first page without an answer, under `message`. */
function showPreview({ example, explanation }, message) {
  showDetail(() => [
    createHeading(example),
    createHtml("section", { class: "card" }, message, createWarnings(example), createTabs(example, explanation, "model-0")),
  ]);
}

function removeFile() {
  uploadController.abort();
  questionController.abort();
  // A failed deletion needs no message: the server evicts old uploads itself.
  if (state.upload) fetch(`/uploads/${encodeURIComponent(state.upload)}`, { method: "DELETE" }).catch(() => {});
  upload = null;
  removeButton.hidden = true;
  updateState({ upload: "", question: "" });
  showDropZone();
}

function uploadFile(file) {
  removeFile();
  if (file.size > settings.max_upload_bytes) {
    const sizes = [file.size, settings.max_upload_bytes].map((size) => formatNumber(size));
    showDropZone(createError(`${file.name}: the file has ${sizes[0]} bytes, and the limit is ${sizes[1]}.`));
    return;
  }
  upload = loadPreview(`Reading ${file.name}…`, `/uploads?${new URLSearchParams({ name: file.name })}`, { method: "POST", body: file });
  questionInput.focus();
}

async function loadPreview(statusText, path, options = {}) {
  uploadController = new AbortController();
  const { signal } = uploadController;
  removeButton.hidden = false;
  showDetail(() => createHtml("section", { class: "card" }, createStatus(statusText, true)));
  try {
    const preview = await sendRequest(path, { ...options, signal });
    updateState({ upload: preview.upload_id });
    showPreview(preview, createStatus("Type a question about this file."));
    return preview;
  } catch (error) {
    if (!signal.aborted) {
      removeFile();
      showDropZone(createError(error.message));
    }
    return null;
  }
}

/** Cancels any pending question, so an answer is never shown under a later question or file. */
async function askQuestion() {
  const question = questionInput.value.trim();
  if (!upload) return showDropZone(createError("Choose an image or a PDF first."));
  questionController.abort();
  questionController = new AbortController();
  const { signal } = questionController;
  const preview = await upload;
  if (signal.aborted) return;
  updateState({ question });
  if (!question) return showPreview(preview, createError("Type a question first."));
  showPreview(preview, createStatus("Answering…", true));
  try {
    const path = `/uploads/${preview.upload_id}/answer`;
    const { example, result, explanation } = await sendRequest(path, { method: "POST", body: question, signal });
    showDetail(() => [createHeading(example, question), createResultCard(example, result, explanation, "model-0")]);
    // After scrolling, the excerpt is out of view, so the page itself must show the evidence.
    if (scrollY > 0) detailContainer.querySelector(".stage .mark")?.scrollIntoView({ block: "center", inline: "center" });
    liveRegion.textContent = result.error || result.answer || "No answer on this page";
  } catch (error) {
    if (!signal.aborted) showPreview(preview, createError(error.message));
  }
}

function handleFileTransfer(event, transfer) {
  if (!transfer.files.length) return;
  event.preventDefault();
  uploadFile(transfer.files[0]);
}

addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => handleFileTransfer(event, event.dataTransfer));
addEventListener("paste", (event) => handleFileTransfer(event, event.clipboardData));

const liveRegion = createHtml("p", { class: "visually-hidden", role: "status" });
document.body.append(createHtml("div", { class: "ui" },
  createHtml("header", {},
    createHtml("div", {}, createHtml("h1", {}, document.title), createNote([`Model: ${settings.model_name}`, settings.calibration_warning].filter(Boolean).join(" · "))),
    fileInput, fileButton, removeButton),
  createHtml("form", { onsubmit: (event) => { event.preventDefault(); askQuestion(); } },
    questionInput, createHtml("button", { class: "button primary" }, "Ask")),
  detailContainer, liveRegion));

if (state.upload) {
  upload = loadPreview("Loading…", `/uploads/${encodeURIComponent(state.upload)}`);
  if (state.question) askQuestion();
} else showDropZone();
