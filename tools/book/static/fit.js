// Fit figures, equations and tables to a narrow window. Each shrinks only while it can be read.
// What is still too wide keeps a readable size, and scrolls in its own box under a hint.

const SMALLEST = 0.65; // at this scale a figure's labels are 8 pixels high
const SCROLLING = 0.85; // what has to scroll anyway may as well be larger

function scale(room, width) {
  const fitting = Math.min(1, room / width);
  return fitting < SMALLEST ? SCROLLING : fitting;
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
  figure.style.width = `${figure.naturalWidth * scale(room, figure.naturalWidth)}px`;
}

function fitEquation(equation) {
  const room = boxOf(equation).clientWidth - 2; // the browser rounds the glyphs' widths up
  equation.style.fontSize = "";
  // A numbered equation stretches across its box, and MathJax gives its least width instead.
  const drawing = equation.querySelector("svg");
  const least = parseFloat(getComputedStyle(drawing).minWidth);
  const width = least || drawing.getBoundingClientRect().width;
  equation.style.fontSize = `${100 * scale(room, width)}%`;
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
