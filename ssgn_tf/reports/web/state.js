// View state. It is stored in the URL fragment, so a reload or a copied link restores it.

const DEFAULT_STATE = { example: 0, filter: "all", search: "", tab: "document", zoom: 1, pruned: 0, upload: "", question: "" };
const state = readState();

function readState() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(Object.entries(DEFAULT_STATE).map(([key, defaultValue]) => {
    const value = parameters.get(key) ?? defaultValue;
    return [key, typeof defaultValue === "number" ? Number(value) || defaultValue : value];
  }));
}

function updateState(changes) {
  Object.assign(state, changes);
  const entries = Object.entries(state).filter(([key, value]) => value !== DEFAULT_STATE[key]);
  history.replaceState(null, "", `#${new URLSearchParams(entries)}`);
}

// `replaceState` fires no event, so this runs only when the user edits the fragment or pastes a link.
addEventListener("hashchange", () => location.reload());
