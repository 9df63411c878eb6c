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

  function describe(unit) {
    cells[current].tabIndex = -1;
    cells[unit].tabIndex = 0;
    current = unit;
    find(".cursor").setAttribute("points", cells[unit].getAttribute("points"));
    find("h3").textContent = `Unit ${unit}, at (${Math.floor(unit / width)}, ${unit % width})`;
    const rows = layers.map(({ name, values, names }) =>
      tableRow([name, names ? names[values[unit]] : values[unit]]));
    rows[choice.selectedIndex].className = "shown";
    find("aside tbody").replaceChildren(...rows);
    find(".members").hidden = !header.length;
    if (!header.length) return;
    find(".members .caption").textContent = captions[unit];
    find(".members thead").replaceChildren(tableRow(header, "th"));
    find(".members tbody").replaceChildren(...members[unit].map((row) => tableRow(row)));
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
    describe(current);
  }

  const moves = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -width, ArrowDown: width };
  cells.forEach((cell, unit) => {
    cell.addEventListener("pointerenter", () => describe(unit));
    cell.addEventListener("focus", () => describe(unit));
    cell.addEventListener("keydown", (event) => {
      if (!(event.key in moves)) return;
      event.preventDefault();
      cells[unit + moves[event.key]]?.focus();
    });
  });
  // A clicked unit comes back, so that the pointer can cross others on its way to the lists.
  find("svg").addEventListener("pointerleave", () => {
    if (cells.includes(document.activeElement)) describe(cells.indexOf(document.activeElement));
  });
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
  button.addEventListener("click", () => document.getElementById(button.dataset.section).scrollIntoView());
});
