// DOM and formatting helpers for every page. A string child always becomes a text node, never markup.
"use strict";

/** Parses the JSON block that `render_html` embedded under `name`. */
function readData(name) {
  return JSON.parse(document.getElementById(`data-${name}`).textContent);
}

/** `attributes` may hold listeners (`onclick`) and a `style` object. Null and false values are skipped. */
function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) element.append(child);
  return element;
}

function createHtml(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

function createSvg(tag, attributes = {}, ...children) {
  return populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function createBar(fraction) {
  return createHtml("span", { class: "bar" }, createHtml("span", { style: { width: `${100 * fraction}%` } }));
}

function createNote(...children) {
  return createHtml("p", { class: "note" }, children);
}

function formatNumber(value, digits = 0) {
  return value?.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }) ?? "–";
}

function formatPercent(value, digits = 1) {
  return value == null ? "–" : `${formatNumber(value, digits)}%`;
}

function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function truncateText(text, maxLength) {
  const characters = [...text];
  return characters.length > maxLength ? `${characters.slice(0, maxLength - 1).join("")}…` : text;
}

const measurementContext = document.createElement("canvas").getContext("2d");
measurementContext.font = "600 100px system-ui, sans-serif";

/** Returns the width of `text` at a font size of 1 pixel. */
function measureText(text) {
  return measurementContext.measureText(text).width / 100;
}

const GRAPH_TYPES = {
  otsg: { title: "Object–token graph", name: "object–token sparse graph", linkedNodes: "objects and words", nodeTypes: ["object", "word"] },
  osg: { title: "Object graph", name: "object sparse graph", linkedNodes: "pairs of objects", nodeTypes: ["object"] },
  tsg: { title: "Token graph", name: "token sparse graph", linkedNodes: "pairs of words", nodeTypes: ["word"] },
};
