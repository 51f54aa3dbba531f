// Sphinx cuts a search result's summary from the page's source, in which a formula is still TeX.
// Spell out the formulas of a sentence in ordinary characters, and leave out the displayed ones.

function spelledOut(tex) {
  const mathml = new DOMParser().parseFromString(MathJax.tex2mml(tex), "text/html");
  for (const [name, mark] of [["msub", "_"], ["msup", "^"], ["msubsup", "_"], ["mfrac", "/"]]) {
    mathml.querySelectorAll(name).forEach((part) => part.firstElementChild.after(mark));
  }
  mathml.querySelectorAll("msqrt").forEach((root) => root.prepend("√"));
  return mathml.body.textContent.replace(/\s+/g, "");
}

addEventListener("DOMContentLoaded", () => {
  const htmlToText = Search.htmlToText;
  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    page.querySelectorAll("div.math").forEach((formula) => formula.replaceWith(" … "));
    page.querySelectorAll("span.math").forEach((formula) => {
      const tex = formula.textContent.slice(2, -2); // between \( and \)
      formula.replaceWith(MathJax.tex2mml ? spelledOut(tex) : "…");
    });
    // The labels in a figure's code have TeX too.
    return htmlToText(page.documentElement.outerHTML, anchor).replace(/\$[^$\n]+\$/g, "…");
  };
});
