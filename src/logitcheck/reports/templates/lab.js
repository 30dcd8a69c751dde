// The page only draws. The mathematics is the TypeScript port's, compiled above.
const SHOWN = 20;
// Even steps of log T would pass over the round temperatures that people use.
const STOPS = [
  0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9,
  1, 1.1, 1.2, 1.3, 1.5, 1.75, 2, 2.5, 3, 4, 5, 7, 10, 20, 30, 50, 100,
];
const element = (id) => document.getElementById(id);
const { target, filters } = JSON.parse(element("settings").textContent);

function readNumbers(id) {
  const text = element(id).value.replaceAll("−", "-").trim();
  // 1,2,3 is three numbers. In 2,4; 1,1 or 1,000, 1,001 the comma belongs to the number.
  const isSpaced = id === "temperature" || /[;\s]/.test(text);
  if ((isSpaced && /(?<![\d.])\d+,\d/.test(text)) || /\d,0\d/.test(text)) {
    throw new TypeError("A comma inside a number is ambiguous. Write a decimal point, and 1000 for 1,000.");
  }
  const words = text.split(/[\s,;[\]]+/).filter(Boolean);
  return words.map((word) => {
    const value = /^-inf(inity)?$/i.test(word) ? -Infinity : Number(word);
    if (Number.isNaN(value)) throw new TypeError(`${word} is not a number`);
    return value;
  });
}

function short(value, digits) {
  return String(Number(value.toPrecision(digits))).replace("Infinity", "inf");
}

function fixed(value) {
  const size = Math.abs(value);
  const isPlain = size === 0 || (size >= 5e-5 && size < 1e9);
  return (isPlain ? value.toFixed(4) : value.toExponential(2)).replace("Infinity", "inf");
}

function digitsToTellApart(values) {
  let digits = 6;
  while (new Set(values.map((value) => short(value, digits))).size < new Set(values).size) digits++;
  return digits;
}

function addRow(label, figures, probability) {
  const row = element("rows").insertRow();
  const heading = Object.assign(document.createElement("th"), { scope: "row", textContent: label });
  row.append(heading);
  for (const figure of figures) row.insertCell().textContent = figure;
  const bar = Object.assign(document.createElement("div"), { className: "bar" });
  bar.style.width = `${100 * probability}%`;
  row.insertCell().append(bar);
}

function draw() {
  const logits = readNumbers("logits");
  const [temperature = NaN, ...more] = readNumbers("temperature");
  if (more.length) throw new TypeError("Give one temperature.");
  const options = { temperature, masked: true };
  const { gaps, weights, total } = weigh(logits, options);
  const isFiltered = Object.keys(filters).length > 0;
  const p = softmax(logits, options);
  const final = isFiltered ? filter(logits, { ...options, ...filters }) : p;
  const columns = isFiltered ? [weights, p, final] : [weights, p];
  const order = logits.map((_, i) => i);
  if (order.length > SHOWN) order.sort((i, j) => gaps[j] - gaps[i]);
  const [shown, rest] = [order.slice(0, SHOWN), order.slice(SHOWN)];

  const digits = digitsToTellApart(shown.map((i) => logits[i]));
  for (const i of shown) {
    const figures = columns.map((column) => fixed(column[i]));
    if (isFiltered && final[i] === 0 && logits[i] > -Infinity) figures[2] = "removed";
    addRow(i, [short(logits[i], digits), short(gaps[i], 5), ...figures], final[i]);
  }
  if (rest.length) {
    const sums = columns.map((column) => rest.reduce((s, i) => s + column[i], 0));
    addRow(`the other ${rest.length.toLocaleString("en")}`, ["", "", ...sums.map(fixed)], sums.at(-1));
  }
  addRow("total", ["", "", ...columns.map((column) => fixed(column === weights ? total : 1))], 0);

  const nats = entropy(logits, options);
  const figures = [
    `logsumexp ${fixed(logSumExp(logits, options))}`,
    `entropy ${fixed(nats)} nats`,
    `perplexity ${fixed(Math.exp(nats))}`,
  ];
  if (target !== null && target < logits.length) {
    figures.push(`loss for candidate ${target}: ${fixed(crossEntropy(logits, target, options))}`);
  }
  element("summary").textContent = (isFiltered ? "Before filters: " : "") + figures.join(", ");
}

function update(event) {
  const [slider, temperature] = [element("slider"), element("temperature")];
  if (event?.target === slider) temperature.value = STOPS[slider.value];
  if (event?.type === "click") temperature.value = event.target.value;
  const distances = STOPS.map((stop) => Math.abs(Math.log(stop / temperature.value)));
  if (temperature.value > 0) slider.value = distances.indexOf(Math.min(...distances));
  slider.setAttribute("aria-valuetext", `T = ${temperature.value}`);
  for (const id of ["rows", "error", "summary"]) element(id).replaceChildren();
  try {
    draw();
  } catch (error) {
    element("error").textContent = error.message;
  }
}

element("slider").max = STOPS.length - 1;
document.addEventListener("input", update);
for (const button of document.querySelectorAll("button")) button.addEventListener("click", update);
// After Back, the browser puts the edited inputs back once this script has run, and sends no input.
window.addEventListener("pageshow", update);
update();
