"use strict";
// Sorting, tips and the theme. Everything else is in the page already.

for (const heading of document.querySelectorAll(".sortable thead th")) {
  heading.addEventListener("click", () => {
    const isText = heading.classList.contains("text");
    const rises = heading.ariaSort ? heading.ariaSort === "descending" : isText;
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = rises ? "ascending" : "descending";
    const compare = (a, b) => {
      const sign = rises ? 1 : -1;
      if (isText) return sign * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
      // What has no value goes last in either order.
      const [x, y] = [a.dataset.value, b.dataset.value];
      return x && y ? sign * (x - y) : !x - !y;
    };
    const body = heading.closest("table").tBodies[0];
    const rows = [...body.rows].sort((a, b) => compare(a.cells[heading.cellIndex], b.cells[heading.cellIndex]));
    for (const row of rows) body.append(row);
  });
}

const root = document.documentElement;
const tip = document.getElementById("tip");
function point(event) {
  const text = event.target.closest?.("[data-tip]")?.dataset.tip;
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  const place = (at, size, room) => `${Math.max(4, at + 16 + size < room ? at + 12 : at - 12 - size)}px`;
  tip.style.left = place(event.clientX, tip.offsetWidth, root.clientWidth);
  tip.style.top = place(event.clientY, tip.offsetHeight, root.clientHeight);
}
for (const type of ["pointermove", "pointerdown", "scroll"]) document.addEventListener(type, point);

const theme = document.getElementById("theme");
theme.hidden = false;
theme.addEventListener("click", () => {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
});
