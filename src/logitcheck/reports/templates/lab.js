// The page only draws. The mathematics is the TypeScript port's, compiled above.
const SHOWN = 20;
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
  const p = isFiltered ? filter(logits, { ...options, ...filters }) : softmax(logits, options);
  const order = logits.map((_, i) => i);
  if (order.length > SHOWN) order.sort((i, j) => p[j] - p[i]);

  const short = (value) => String(Number(value.toPrecision(5)));
  for (const i of order.slice(0, SHOWN)) {
    const chance = isFiltered && p[i] === 0 ? "removed" : p[i].toFixed(4);
    addRow(i, [short(logits[i]), short(gaps[i]), weights[i].toFixed(4), chance], p[i]);
  }
  const rest = order.slice(SHOWN);
  if (rest.length) {
    const [weight, mass] = [weights, p].map((each) => rest.reduce((s, i) => s + each[i], 0));
    addRow(`the other ${rest.length}`, ["", "", weight.toFixed(4), mass.toFixed(4)], mass);
  }
  addRow("total", ["", "", total.toFixed(4), "1.0000"], 0);

  const nats = entropy(logits, options);
  const figures = [
    `logsumexp ${logSumExp(logits, options).toFixed(4)}`,
    `entropy ${nats.toFixed(4)} nats`,
    `perplexity ${Math.exp(nats).toFixed(4)}`,
  ];
  if (target !== null && target < logits.length) {
    figures.push(`loss for candidate ${target}: ${crossEntropy(logits, target, options).toFixed(4)}`);
  }
  const note = `Probabilities are after the filters ${JSON.stringify(filters)}. Before them: `;
  element("summary").textContent = (isFiltered ? note : "") + figures.join(", ");
}

function update(event) {
  const [slider, temperature] = [element("slider"), element("temperature")];
  if (event?.target === slider) temperature.value = Number((10 ** slider.value).toPrecision(3));
  else if (Number(temperature.value) > 0) slider.value = Math.log10(Number(temperature.value));
  slider.setAttribute("aria-valuetext", `T = ${temperature.value}`);
  for (const id of ["rows", "error", "summary"]) element(id).replaceChildren();
  try {
    draw();
  } catch (error) {
    element("error").textContent = error.message;
  }
}

document.addEventListener("input", update);
update();
