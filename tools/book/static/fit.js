// Fit figures, equations and tables to a narrow window. Each shrinks only while it can be read.
// What is still too wide keeps a readable size, and scrolls in its own box under a hint.

const SMALLEST_FIGURE = 0.65; // at this scale its labels are 8 pixels high
const SMALLEST_EQUATION = 0.54; // MathJax sets it larger than the text, so it can shrink further
const SCROLLING = 0.8; // what has to scroll anyway may as well be larger

function scale(room, width, smallest) {
  const fitting = Math.min(1, room / width);
  return fitting < smallest ? SCROLLING : fitting;
}

function boxOf(element) {
  if (!element.parentElement.classList.contains("fit")) {
    const box = document.createElement("div");
    box.className = "fit";
    element.replaceWith(box);
    box.append(element);
  }
  return element.parentElement;
}

function fitFigure(figure) {
  const room = boxOf(figure).clientWidth;
  const width = figure.naturalWidth;
  figure.style.width = `${width * scale(room, width, SMALLEST_FIGURE)}px`;
}

function fitEquation(equation) {
  const box = boxOf(equation);
  const drawing = equation.querySelector("svg");
  // A numbered equation stretches across its box, and MathJax gives its least width instead.
  const isNumbered = drawing.style.minWidth !== "";
  const width = () => parseFloat(getComputedStyle(drawing)[isNumbered ? "minWidth" : "width"]);
  equation.style.fontSize = "";
  let size = Math.min(1, box.clientWidth / width());
  // The width follows the height of the font's x, which the browser rounds, so we may need more.
  for (; size >= SMALLEST_EQUATION; size -= 0.01) {
    equation.style.fontSize = `${100 * size}%`;
    if (width() <= box.clientWidth) return;
  }
  equation.style.fontSize = `${100 * SCROLLING}%`;
}

// Code in a table may break after a dot or a bracket, as well as at a space.
function allowBreaks(code) {
  const parts = code.textContent.split(/(?<=\(|\D\.)/);
  code.replaceChildren(...parts.flatMap((part) => [part, document.createElement("wbr")]));
}

function fit() {
  const shown = (selector) =>
    [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility());
  shown("article img").forEach(fitFigure);
  shown("article mjx-container[display]").forEach(fitEquation);
  shown("article table").forEach(boxOf);
  for (const box of shown(".fit")) {
    box.classList.toggle("scrolls", box.scrollWidth > box.clientWidth + 1);
  }
}

addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  document.querySelectorAll("article table code").forEach(allowBreaks);
  fit();
  // A fold that opens, or a slider that moves, shows things that had no size before.
  for (const event of ["resize", "toggle", "input"]) addEventListener(event, fit, true);
});
