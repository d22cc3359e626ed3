"use strict";
// Strings become text nodes or attribute values here, and never markup.

const data = JSON.parse(document.getElementById("data").textContent);
const TITLES = { action: "Action", state: "State" };
const SVG_TAGS = new Set(["svg", "path", "rect", "title"]);
const UNKNOWN_FRAME_SECONDS = 0.2;

/** `spec` is a tag with classes, such as "p.note". */
function el(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const count = (number) => number.toLocaleString("en-US");
const plural = (number, noun) => (number === 1 ? noun : `${noun}s`);
const counted = (number, noun) => `${count(number)} ${plural(number, noun)}`;
const percent = (share) => (share > 0 && share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);
const note = (text) => el("p.note", {}, text);
const card = (title, text, ...body) => el("div.card", {}, el("h3", {}, title), note(text), ...body);
const facts = (pairs) => el("dl", {}, pairs.flatMap(([k, v]) => [el("dt", {}, k), el("dd", {}, v)]));
const ends = (...words) => el("div.ends", {}, words.map((word) => el("span", {}, word)));
const box = (left, top, width, height) => `M${left} ${top}h${width}v${height}h${-width}z`;
const drawing = (spec, width, height, label, ...shapes) =>
  el(spec, { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": label }, ...shapes);

function figure(value, digits = 4) {
  const rounded = Number(value.toPrecision(digits));
  return rounded && Math.abs(rounded) < 1e-4 ? rounded.toExponential() : String(rounded);
}

/** Both ends, with the digits that it takes to tell them apart. */
function extent(low, high) {
  const digits = [4, 5, 6, 7].find((some) => figure(low, some) !== figure(high, some)) ?? 9;
  return [figure(low, digits), figure(high, digits)];
}

function duration(seconds) {
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** [start, end) of each stretch of `flags` that equals `wanted`. */
function runs(flags, wanted) {
  const found = [];
  flags.forEach((flag, at) => {
    if (flag !== wanted) return;
    if (flags[at - 1] === wanted) found.at(-1)[1] = at + 1;
    else found.push([at, at + 1]);
  });
  return found;
}

/** Makes `buttons` a choice of one, and chooses the first. */
function choice(buttons, show) {
  buttons.forEach((button, at) => button.addEventListener("click", () => {
    for (const other of buttons) other.setAttribute("aria-pressed", other === button);
    show(at);
  }));
  buttons[0].click();
}

// One sample

function plot(name, slot, values, isReal, usual) {
  const real = values.filter((_, step) => isReal[step]);
  const low = Math.min(usual?.min ?? Infinity, ...real);
  const high = Math.max(usual?.max ?? -Infinity, ...real);
  const place = (value) => (low < high ? 6 + (88 * (value - low)) / (high - low) : 50);
  const y = (value) => 100 - place(value);
  const [readout, cursor] = [el("output", {}), el("path.cursor", {})];
  const stretch = ([start, end]) =>
    `M${values.slice(start, end).map((value, at) => `${start + at + 0.5} ${y(value)}`).join("L")}h0`;
  const shape = values.length === 1
    ? drawing("svg.short", 100, 1, name, isReal[0] ? el("path.level", { d: `M${place(values[0])} 0v1` }) : null)
    : drawing("svg", values.length, 100, name,
      el("path.masked", { d: runs(isReal, 0).map(([a, b]) => box(a, 0, b - a, 100)).join("") }),
      low < 0 && high > 0 && el("path.zero", { d: `M0 ${y(0)}H${values.length}` }),
      el("path.trace", { d: runs(isReal, 1).map(stretch).join("") }),
      cursor);
  const label = el("span", {}, el("small", {}, `${slot} `), name);
  return {
    node: el(low < high ? "div.plot" : "div.plot.constant", { title: `Scale: ${extent(low, high).join(" to ")}` },
      el("header", {}, label, readout), shape),
    seek(step) {
      const at = Math.min(step, values.length - 1);
      readout.value = isReal[at] ? figure(values[at]) : "masked";
      cursor.setAttribute("d", `M${at + 0.5} 0v100`);
    },
  };
}

function vectorPlots(vector, { values, isReal }, dimensions) {
  const known = new Map(dimensions.map((dimension) => [dimension.slot, dimension]));
  const slots = [...values.keys()].filter((slot) => isReal[slot].includes(1) || known.has(slot));
  const steps = values[0]?.length ?? 0;
  const realSteps = [...Array(steps).keys()].filter((step) => isReal.some((flags) => flags[step])).length;
  const realSlots = isReal.filter((flags) => flags.includes(1)).length;
  const plots = slots.map((slot) =>
    plot(known.get(slot)?.name ?? `${vector}[${slot}]`, slot, values[slot], isReal[slot], known.get(slot)?.after));
  const cells = isReal.flatMap((flags, slot) => runs(flags, 1).map(([a, b]) => box(slot + 0.06, a, 0.88, b - a)));
  const words = realSteps
    ? `${realSteps} of ${counted(steps, "step")} and ${realSlots} of ${counted(values.length, "dimension")} are real`
    : "all masked";
  const label = "The mask: dimensions across, steps down. Amber is masked.";
  const node = el(`div.vector.${vector}`, {},
    el("h4", {}, TITLES[vector], el("small", {}, ` · ${words}`)),
    isReal.some((flags) => flags.includes(0)) && realSteps > 0 &&
      drawing(steps > 1 ? "svg.mask" : "svg.mask.short", values.length, steps, label, el("title", {}, label), el("path", { d: cells.join("") })),
    el("div.plots", {}, plots.map((one) => one.node)));
  return { node, plots, steps };
}

let timer = null; // One clip plays at a time.
let isPlaying = !matchMedia("(prefers-reduced-motion: reduce)").matches;

function clipView(clip, dimensions) {
  const vectors = Object.entries(clip.vectors).map(([name, vector]) => vectorPlots(name, vector, dimensions[name]));
  const [lastFrame, rows] = [clip.frames.length - 1, Math.max(1, ...vectors.map((one) => one.steps))];
  const perFrame = clip.stepsPerFrame ?? Math.max(1, Math.floor(rows / Math.max(1, lastFrame)));
  const lastStep = Math.max(lastFrame * perFrame, rows - 1);
  const seconds = clip.stepSeconds ?? UNKNOWN_FRAME_SECONDS / perFrame;
  const frames = clip.frames.map((src, at) => el("img", { src, alt: `Frame ${at}` }));
  const [screen, badge] = [el("div.screen", {}), el("span.badge", {}, "padding")];
  const [button, position] = [el("button", {}), el("output", {})];
  const slider = el("input", { type: "range", max: lastStep, value: 0, "aria-label": "Step" });

  function seek(step) {
    const frame = Math.min(Math.floor(step / perFrame), lastFrame);
    if (screen.firstChild !== frames[frame]) screen.replaceChildren(frames[frame]);
    badge.hidden = clip.frameIsReal[frame];
    slider.value = step;
    position.value = `step ${step}/${lastStep}`;
    for (const vector of vectors) for (const one of vector.plots) one.seek(step);
  }

  function play(on) {
    clearInterval(timer);
    isPlaying = on;
    button.textContent = on ? "Pause" : "Play";
    // The last frame is held as long as the others.
    const [began, first, period] = [performance.now(), slider.valueAsNumber, lastStep + perFrame];
    const now = () => (first + Math.floor((performance.now() - began) / 1000 / seconds)) % period;
    if (on) timer = setInterval(() => seek(Math.min(now(), lastStep)), Math.max(16, 500 * seconds));
  }

  button.addEventListener("click", () => play(!isPlaying));
  slider.addEventListener("input", () => { play(false); seek(slider.valueAsNumber); });
  seek(0);
  play(isPlaying);
  return [
    el("p.prompt", {}, clip.prompt),
    el("p.note.place", {}, [`Sample ${clip.index}`, clip.place, clip.root].filter(Boolean).join(" · ")),
    el(clip.isWide ? "div.viewer.wide" : "div.viewer", {},
      el("div.player", {}, screen, badge, el("div.controls", {}, button, slider, position), facts(clip.shapes)),
      el("div", {}, vectors.map((one) => one.node))),
  ];
}

function samplesCard(source) {
  if (!source.clips.length) return card("Samples", "This source has none of the chosen episodes.");
  const view = el("div", {});
  const buttons = source.clips.map((clip) =>
    el("button", { title: clip.place }, el("img", { src: clip.frames[0], alt: `Sample ${clip.index}` })));
  choice(buttons, (at) => view.replaceChildren(...clipView(source.clips[at], source.dimensions)));
  const from = data.episodes.length ? `episode ${data.episodes.join(", ")}` : "the split";
  return card("Samples",
    `${count(source.clips.length)} of ${count(source.samples)}, spread over ${from} with seed ${data.seed}. ` +
    "Values are those that the model gets, each on the scale of its dimension's distribution below. Amber is masked, grey is constant.",
    el("div.thumbnails", {}, buttons), view);
}

// The whole source

function bars(counts, label, describe) {
  const most = Math.max(...counts);
  return drawing("svg.bars", counts.length, 100, label, counts.map((number, at) => {
    const height = Math.max(4, (100 * number) / most); // A lone outlier stays visible.
    const shape = { x: at + 0.06, y: 100 - height, width: 0.88, height };
    return number ? el("rect", shape, el("title", {}, describe(at, number))) : null;
  }));
}

function distribution(kind, histogram) {
  if (!histogram) return el("td.note", {}, "not told by this reader");
  const { min, max, mean, std, counts } = histogram;
  if (counts.length === 1) return el(`td.${kind}.flag`, {}, `constant, ${figure(min)}`);
  const edge = (at) => min + ((max - min) * at) / counts.length;
  const moments = `Mean ${figure(mean)}, standard deviation ${figure(std)}`;
  return el(`td.${kind}`, {},
    bars(counts, moments, (at, number) =>
      `${extent(edge(at), edge(at + 1)).join(" to ")}: ${counted(number, "value")}\n${moments}`),
    ends(...extent(min, max)));
}

function sampled(source) {
  if (!source.episodes) return `the ${counted(source.windows, "sample")} shown`;
  if (source.windows === source.samples) return `all ${counted(source.samples, "window")}`;
  return `${count(source.windows)} of ${counted(source.samples, "window")}, spread evenly`;
}

function distributionsCard(source, vector) {
  const rows = source.dimensions[vector].map(({ slot, name, before, after, atLimit }) =>
    el("tr", {},
      el("td", {}, el("small", {}, `${slot} `), name, atLimit ? el("div.ends", {}, `${percent(atLimit)} at ±1`) : null),
      distribution("before", before),
      distribution(vector, after)));
  const heads = ["Dimension", "Before normalization", "After"].map((head) => el("th", {}, head));
  return rows.length > 0 && card(`${TITLES[vector]} distributions`, `The unmasked steps of ${sampled(source)}.`,
    el("table.distributions", { "data-vector": vector }, el("tr", {}, heads), rows));
}

const shareCell = (share) => el("td.number.share", {},
  el("span", { style: `width: ${90 * share}px` }), el("output", {}, percent(share)));

function promptsCard(source) {
  const rest = source.distinctPrompts > source.prompts.length ? ` These are the ${source.prompts.length} commonest.` : "";
  return card("Prompts", `${count(source.distinctPrompts)} distinct in ${sampled(source)}.${rest}`,
    el("table.prompts", {}, source.prompts.map(([text, number]) =>
      el("tr", {}, el("td.prompt", {}, text), shareCell(number / source.windows)))));
}

function lengthsCard({ min, max, median, shortest, longest, perBin, counts, count: episodes, unused }) {
  const span = (at) => (perBin === 1 ? min + at : `${min + at * perBin} to ${min + (at + 1) * perBin - 1}`);
  return card("Episode lengths", `The whole split: ${counted(episodes, "episode")}, in steps.`,
    el("div.lengths.action", {},
      min < max && bars(counts, "Episode lengths", (at, number) => `${span(at)} steps: ${counted(number, "episode")}`),
      min < max && ends(count(min), count(max)),
      facts([
        ["Shortest", `${count(min)} (${shortest})`],
        ["Median", count(median)],
        ["Longest", `${count(max)} (${longest})`],
        ...(unused ? [["Too short for a sample", counted(unused, "episode")]] : []),
      ])));
}

function sourceView(source) {
  const { episodes } = source;
  const numbers = { sample: source.samples, ...(episodes && { episode: episodes.count, step: episodes.steps }) };
  const totals = Object.entries(numbers).map(([noun, number]) => [count(number), plural(number, noun)]);
  if (episodes) totals.push([duration(episodes.seconds), "recorded"]);
  return [
    source.name && el("h2", {}, source.name),
    el("div.card", {},
      el("div.totals", {}, totals.map(([value, word]) => el("div", {}, el("b", {}, value), el("small", {}, word)))),
      facts(source.facts)),
    samplesCard(source),
    el("div.pair", {}, promptsCard(source), episodes && lengthsCard(episodes)),
    el("div.pair", {}, Object.keys(TITLES).map((vector) => distributionsCard(source, vector))),
  ].filter(Boolean);
}

function mixtureCard(show) {
  const buttons = data.sources.map((source) => el("button", {}, source.name));
  const heads = ["Own samples", "Passes in an epoch", "Share of an epoch"];
  const rows = data.sources.map((source, at) =>
    el("tr", {}, el("td", {}, buttons[at]), el("td.number", {}, count(source.samples)),
      el("td.number", {}, ((source.share * data.samples) / source.samples).toFixed(2)), shareCell(source.share)));
  choice(buttons, show);
  return card("Mixture",
    `Choose a source to see it below. The mixture pads actions to ${data.widths[0]} dimensions and states to ${data.widths[1]}, with masked zeros.`,
    el("table.mixture", {}, el("tr", {}, el("th", {}, "Source"), heads.map((head) => el("th.number", {}, head))), rows));
}

const main = el("main", {});
const showSource = (at) => main.replaceChildren(...sourceView(data.sources[at]));
document.title = `${data.title} · preview`;
document.body.append(el("div", {},
  el("h1", {}, data.title),
  note(`What the model will see: ${counted(data.samples, "sample")}${data.split ? ` in the ${data.split} split` : ""}.`),
  data.warnings.length > 0 &&
    el("div.card.warnings", {}, el("h3", {}, "Warnings"), el("ul", {}, data.warnings.map((text) => el("li", {}, text)))),
  data.isMixture ? mixtureCard(showSource) : showSource(0),
  main,
  el("details.card", {}, el("summary", {}, "Config"), el("pre", {}, data.config))));
