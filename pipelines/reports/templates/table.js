const table = document.getElementById("diseases"), rows = [...table.tBodies[0].rows];

document.getElementById("search").addEventListener("input", ({ target }) => {
  const wanted = target.value.trim().toLowerCase();
  for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
});

for (const heading of table.tHead.rows[0].cells) {
  heading.querySelector("button").addEventListener("click", () => {
    const isNumber = heading.classList.contains("number");
    const falling = heading.ariaSort ? heading.ariaSort === "ascending" : isNumber;
    const key = row => {
      const text = row.cells[heading.cellIndex].textContent.trim();
      return isNumber ? parseFloat(text.replaceAll(",", "")) : text;
    };
    const order = (a, b) => (isNumber ? a - b : a.localeCompare(b)) * (falling ? -1 : 1);
    // Rows without a figure stay last.
    rows.sort((a, b) => Number.isNaN(key(a)) - Number.isNaN(key(b)) || order(key(a), key(b)) || 0);
    table.tBodies[0].append(...rows);
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = falling ? "descending" : "ascending";
  });
}
