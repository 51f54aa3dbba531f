// Return what is wrong with the layout of this page at the window's present width.
// `mayScroll` says whether a wide thing may scroll in a box that tells the reader so.
async (mayScroll) => {
  const SMALLEST = { figure: 0.64, equation: 0.53 }; // the least scales at which they can be read
  document.querySelectorAll("details").forEach((fold) => (fold.open = true));
  for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame);
  const shown = (selector) =>
    [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility());
  const fontSize = (element) => parseFloat(getComputedStyle(element).fontSize);
  const faults = [];

  function describe(element) {
    const section = element.closest("section")?.id;
    return section ? `in #${section}` : "on the page";
  }

  function isCutOff(element) {
    const { left, right } = element.getBoundingClientRect();
    for (let box = element.parentElement; box; box = box.parentElement) {
      const edges = box.getBoundingClientRect();
      const clips = box === document.body || getComputedStyle(box).overflowX !== "visible";
      if (clips && (right > edges.right + 2 || left < edges.left - 2)) {
        const hinted = getComputedStyle(box, "::before").content.includes("Scroll");
        return !(mayScroll && hinted && left >= edges.left - 2);
      }
    }
    return false;
  }

  const kinds = { figure: "article img", equation: "mjx-container > svg", table: "article table" };
  for (const [kind, selector] of Object.entries(kinds)) {
    for (const element of shown(selector).filter(isCutOff)) {
      faults.push(`${kind} cut off ${describe(element)}`);
    }
  }
  for (const figure of shown("article img")) {
    if (figure.width < SMALLEST.figure * figure.naturalWidth) {
      faults.push(`figure too small ${describe(figure)}`);
    }
  }
  for (const equation of shown("mjx-container[display]")) {
    if (fontSize(equation) < SMALLEST.equation * fontSize(equation.parentElement)) {
      faults.push(`equation too small ${describe(equation)}`);
    }
  }
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  return faults;
}
