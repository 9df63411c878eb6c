"use strict";

// Strings given to append() become text nodes, so nothing here is parsed as markup.
function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function tableRow([name, ...cells], tag = "td") {
  return element("tr", element("th", name), ...cells.map((cell) => element(tag, cell)));
}

function swatch(background, className = "") {
  const node = Object.assign(element("i"), { className });
  node.style.background = background;
  return node;
}

function startMap(root) {
  const find = (selector) => root.querySelector(selector);
  const { layers, width, ramp, header, members, captions, start } = JSON.parse(find("script").textContent);
  const cells = [...root.querySelectorAll("polygon:not(.cursor)")];
  const choice = find("select");
  let current = start;
  // The unit that was clicked, or reached by the keyboard. Others show only while they are pointed at.
  let kept = null;

  function outline(selector, unit) {
    find(selector).setAttribute("points", cells[unit]?.getAttribute("points") ?? "");
  }

  function keep(unit) {
    kept = unit;
    outline(".kept", kept);
    describe(kept ?? current);
  }

  function comeBack() {
    if (kept !== null && kept !== current) describe(kept);
  }

  function memberRow(cellsOfRow) {
    const row = tableRow(cellsOfRow);
    header.forEach((name, place) => { row.cells[place].dataset.name = name; });
    return row;
  }

  function describe(unit) {
    cells[current].tabIndex = -1;
    cells[unit].tabIndex = 0;
    current = unit;
    outline(".pointed", unit === kept ? null : unit);
    find("h3").textContent = `Unit ${unit}, at (${Math.floor(unit / width)}, ${unit % width})`;
    const rows = layers.map(({ name, values, names }) =>
      tableRow([name, names ? names[values[unit]] : values[unit]]));
    rows[choice.selectedIndex].className = "shown";
    find("aside tbody").replaceChildren(...rows);
    find(".members").hidden = !header.length;
    if (!header.length) return;
    find(".members .caption").textContent = captions[unit];
    find(".members thead").replaceChildren(tableRow(header, "th"));
    find(".members tbody").replaceChildren(...members[unit].map(memberRow));
  }

  function paint() {
    const { values, names, colours, low, high } = layers[choice.selectedIndex];
    const level = (value) => Math.round((ramp.length - 1) * (value - low) / (high - low || 1));
    cells.forEach((cell, unit) => {
      cell.style.fill = names ? colours[values[unit]] : ramp[level(values[unit])];
    });
    const key = names
      ? names.flatMap((name, place) => [swatch(colours[place]), element("span", name)])
      : [element("span", low), swatch(`linear-gradient(to right, ${ramp})`, "ramp"), element("span", high)];
    find(".legend").replaceChildren(...key);
    describe(kept ?? current);
  }

  const moves = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
  cells.forEach((cell, unit) => {
    // Not "pointerenter", which also fires when the page scrolls under a resting pointer.
    cell.addEventListener("pointermove", () => { if (unit !== current) describe(unit); });
    cell.addEventListener("focus", () => keep(unit));
    cell.addEventListener("click", () => keep(unit));
    cell.addEventListener("keydown", (event) => {
      if (event.key === "Escape") keep(null);
      if (!(event.key in moves)) return;
      event.preventDefault();
      const [down, across] = moves[event.key];
      const column = (unit % width) + across;
      if (column >= 0 && column < width) cells[unit + down * width + across]?.focus();
    });
  });
  find("svg").addEventListener("pointerleave", comeBack);
  choice.addEventListener("change", paint);
  paint();
}

function startSteps(root) {
  const frames = [...root.querySelectorAll(".frame")];
  const slider = root.querySelector("input");
  const button = root.querySelector(".play");
  let timer = null;

  function show() {
    frames.forEach((frame, place) => { frame.hidden = place !== slider.valueAsNumber; });
    const { label } = frames[slider.valueAsNumber].dataset;
    root.querySelector("output").textContent = label;
    slider.setAttribute("aria-valuetext", label);
  }

  function pause() {
    clearInterval(timer);
    timer = null;
    button.textContent = "Play";
  }

  function advance() {
    slider.stepUp();
    show();
    if (slider.value === slider.max) pause();
  }

  slider.addEventListener("input", () => { pause(); show(); });
  button.addEventListener("click", () => {
    if (timer) return pause();
    if (slider.value === slider.max) slider.value = 0;
    show();
    button.textContent = "Pause";
    timer = setInterval(advance, Math.min(700, 12000 / frames.length));
  });
  show();
}

document.querySelectorAll(".map").forEach(startMap);
document.querySelectorAll(".steps").forEach(startSteps);
// A link to "#..." would leave the page when it is shown in a notebook's frame.
document.querySelectorAll("nav button").forEach((button) => {
  button.addEventListener("click", () => {
    const section = document.getElementById(button.dataset.section);
    section.focus({ preventScroll: true });
    section.scrollIntoView();
  });
});
