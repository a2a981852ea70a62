"use strict";
// Everything from the outcome enters the page through `append`, as text.

const outcome = JSON.parse(document.getElementById("data").textContent);
const ROWS_AT_ONCE = 25;
const MAX_NAMED_NODES = 60;
const MAX_GROUPS = 60;
const ZONE = "topology.kubernetes.io/zone";
const BANDS = ["empty", "under 25%", "25–50%", "50–75%", "75–90%", "90% and over"];

const $ = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en-US");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (part, whole) => (whole ? `${Math.floor((100 * part) / whole)}%` : "–");
const some = (names) => names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${number(names.length - 3)} more` : "");
const workloadOf = (pod) => (pod.workload ? `${pod.workload} in ${pod.pod.split("/")[0]}` : pod.pod);

let run, podsOn, cells, chosen;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child);
  return parent;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function amount(resource, value) {
  const rounded = (each) => number(Math.round(each * 10) / 10);
  if (resource === "cpu") return value && value < 1000 ? `${value}m` : rounded(value / 1000);
  if (!/^(memory|ephemeral-storage|hugepages-.*)$/.test(resource) || value < 1024) return number(value);
  const power = Math.min(Math.floor(Math.log2(value) / 10), 5);
  return `${rounded(value / 1024 ** power)}${" KMGTP"[power]}i`;
}

function bar(part, whole) {
  const filled = element("div");
  filled.style.width = `${whole ? Math.min((100 * part) / whole, 100) : 0}%`;
  return element("div", "bar", filled);
}

// A column whose name starts with > holds numbers.
function showTable(id, title, columns, items, rowOf) {
  $(id).replaceChildren();
  if (!items.length) return;
  const cell = (tag, content, index) => element(tag, columns[index].startsWith(">") ? "number" : "", content);
  const head = element("tr", "", ...columns.map((name, index) => cell("th", name.replace(">", ""), index)));
  const body = element("tbody");
  const more = element("button");
  more.onclick = () => {
    const shown = body.children.length;
    for (const item of items.slice(shown, Math.max(4 * shown, ROWS_AT_ONCE))) {
      body.append(element("tr", "", ...rowOf(item).map((content, index) => cell("td", content, index))));
    }
    more.textContent = `Show more (${number(items.length - body.children.length)} left)`;
    more.hidden = body.children.length === items.length;
  };
  more.onclick();
  $(id).append(element("h2", "", title), element("table", "", element("thead", "", head), body), more);
}

function showSummary() {
  const pending = run.pending.length;
  $("verdict").className = run.fits ? "good" : "bad";
  const stay = `${counted(pending, "pod")} ${pending === 1 ? "stays" : "stay"} Pending`;
  const fault = pending ? stay : `Manifests overfill ${counted(run.overfilled.length, "node")}`;
  $("verdict").textContent = run.fits ? "Everything fits" : fault;
  const inState = (state) => run.nodes.filter((node) => node.state === state).length;
  const figures = [
    ["Placed", run.placed.length - (run.fill?.copies ?? 0)],
    ["Pending", pending],
    ["Preempted", run.preempted.length],
    ["Already bound", run.alreadyBound],
    ["Nodes", run.nodes.length],
    ["Nodes in use", run.nodesInUse],
    ...[["Added", inState("added")], ["Drained", inState("drained")]].filter(([, count]) => count),
    ...(run.fill ? [["Copies that fit", run.fill.copies]] : []),
  ];
  fill($("figures"), figures.map(([name, n]) => element("div", "", element("dt", "", name), element("dd", "", number(n)))));
  const notes = [...outcome.notes, ...(run.fill ? [`The next copy would meet: ${run.fill.stoppedBy}`] : [])];
  fill($("notes"), notes.map((note) => element("li", "", note)));
}

function showTables() {
  const largestFirst = (groups) => [...groups.values()].sort((a, b) => b.length - a.length);
  const withoutPreemption = (message) => message.split(" preemption: 0/")[0];
  const pending = groupBy(run.pending, (pod) => JSON.stringify([workloadOf(pod), withoutPreemption(pod.message)]));
  showTable("pending", "Pending", ["Workload", ">Pods", "Why"], largestFirst(pending), (pods) => {
    const reasons = withoutPreemption(pods[0].message).split(/(?<=available:|,) (?=\d+ )/);
    const why = fill(element("ul"), reasons.map((reason) => element("li", "", reason)));
    const names = pods[0].workload ? some(pods.map((pod) => pod.pod.split("/")[1])) : "";
    return [element("div", "", workloadOf(pods[0]), element("div", "quiet", names)), number(pods.length), why];
  });
  showTable("utilisation", "Utilisation", ["Resource", ">Requested", ">Before", ">After", ""], run.utilisation, (each) => [
    each.resource,
    `${amount(each.resource, each.requested)} of ${amount(each.resource, each.allocatable)}`,
    percent(each.requestedBefore, each.allocatableBefore),
    percent(each.requested, each.allocatable),
    bar(each.requested, each.allocatable),
  ]);
  showTable("preempted", "Preempted", ["Pod", "Node", ">Priority", "For", "Budgets"], run.preempted, (victim) => {
    const budgets = victim.budgets.map((each) => `${each.name} (allows ${each.allowed || "none"})`).join(", ");
    const cell = element("span", victim.warnings.length ? "bad" : "", budgets || "none");
    return [victim.pod, victim.node, number(victim.priority), victim.preemptedBy, cell];
  });
  showTable("placed", "Placed", ["Workload", ">Pods", "Nodes"], largestFirst(groupBy(run.placed, workloadOf)), (pods) => [
    workloadOf(pods[0]),
    number(pods.length),
    some([...new Set(pods.map((pod) => pod.node))].sort()),
  ]);
}

// The share requested of the chosen resource, or of the node's fullest. -1 if the node has none.
function loadOf(node) {
  const resources = $("resource").value ? [$("resource").value] : Object.keys(node.allocatable);
  return Math.max(-1, ...resources.map((name) => (node.allocatable[name] ? node.requested[name] / node.allocatable[name] : -1)));
}

function bandOf(node, load) {
  if (node.state === "drained") return "drained";
  return load < 0 ? "absent" : `load-${load ? 1 + [0.25, 0.5, 0.75, 0.9].filter((edge) => load >= edge).length : 0}`;
}

function showMap() {
  const key = $("grouping").value;
  const named = run.nodes.length <= MAX_NAMED_NODES;
  const size = Math.max(8, Math.min(28, Math.floor(Math.sqrt(400000 / run.nodes.length))));
  const groups = groupBy(run.nodes, (node) => (key ? node.labels[key] ?? "(no label)" : "All nodes"));
  const tally = new Map();
  cells = new Map();
  $("map").className = named ? "named" : "";
  $("map").style.cssText = `--size: ${size}px; --gap: ${named ? 6 : size > 12 ? 2 : 1}px`;
  $("map").replaceChildren();
  for (const [name, nodes] of [...groups].sort(([a], [b]) => a.localeCompare(b))) {
    const grid = element("div", "cells");
    for (const [node, load] of nodes.map((each) => [each, loadOf(each)]).sort((a, b) => b[1] - a[1])) {
      const band = bandOf(node, load);
      const share = load < 0 ? "–" : percent(load + 1e-12, 1);
      const cell = element("div", `cell ${band}${node.state === "added" ? " added" : ""}`);
      if (named) cell.append(element("b", "", node.state ? `${share} ${node.state}` : share), node.name);
      cell.title = `${node.name}: ${share}`;
      cell.onclick = () => choose(node);
      for (const each of new Set([band, node.state])) tally.set(each, (tally.get(each) ?? 0) + 1);
      cells.set(node.name, cell);
      grid.append(cell);
    }
    $("map").append(element("h3", "", `${name} `, element("span", "quiet", counted(nodes.length, "node"))), grid);
  }
  const keys = [...BANDS.map((text, band) => [`load-${band}`, text]), ["absent", "has none"], ["drained", "drained"], ["added", "added"]];
  const used = keys.filter(([band]) => tally.has(band));
  fill($("legend"), used.map(([band, text]) => element("span", "", element("span", `cell ${band}`), `${text}: ${number(tally.get(band))}`)));
  choose(run.nodes.find((node) => node.name === chosen));
  search();
}

function choose(node) {
  cells.get(chosen)?.classList.remove("chosen");
  chosen = node?.name;
  if (!node) return void fill($("node"), [element("p", "quiet", "Click a node, or find one, to see its load and its new pods.")]);
  cells.get(chosen).classList.add("chosen");
  const pods = podsOn.get(node.name) ?? [];
  const list = (texts) => fill(element("ul"), texts.map((text) => element("li", "", text)));
  fill($("node"), [
    element("h3", "", `${node.name} `, element("span", "quiet", node.state)),
    ...Object.entries(node.requested).flatMap(([name, requested]) => [
      element("p", "", `${name}: ${amount(name, requested)} of ${amount(name, node.allocatable[name])}`),
      bar(requested, node.allocatable[name]),
    ]),
    element("h3", "", `${counted(pods.length, "pod")} placed here`),
    list(pods.map((pod) => pod.pod + (pod.movedFrom ? ` (from ${pod.movedFrom})` : ""))),
    element("h3", "", "Labels"),
    list(Object.entries(node.labels).map(([key, value]) => `${key}=${value}`)),
  ]);
}

function search() {
  const text = $("search").value.trim().toLowerCase();
  const has = (name) => name.toLowerCase().includes(text);
  const found = run.nodes.filter((node) => has(node.name) || podsOn.get(node.name)?.some((pod) => has(pod.pod) || has(pod.workload)));
  const names = new Set(found.map((node) => node.name));
  for (const [name, cell] of cells) cell.classList.toggle("faded", !names.has(name));
  $("found").textContent = text ? `${counted(found.length, "node")} found` : "";
  if (text && found.length) choose(found.find((node) => node.name.toLowerCase() === text) ?? found[0]);
}

function showRun(index) {
  run = outcome.runs[index];
  podsOn = groupBy(run.placed, (pod) => pod.node);
  [...$("runs").children].forEach((button, each) => button.setAttribute("aria-pressed", each === index));
  showSummary();
  showTables();
  showMap();
}

function start() {
  const { nodes, utilisation } = outcome.runs[0];
  $("title").append(`, seed ${outcome.seed}`);
  for (const [index, each] of outcome.runs.length > 1 ? outcome.runs.entries() : []) {
    const button = element("button", "", `${each.config}: ${number(each.pending.length)} Pending, ${counted(each.nodesInUse, "node")} in use`);
    button.onclick = () => showRun(index);
    $("runs").append(button);
  }
  const values = new Map();
  for (const node of nodes) {
    for (const [key, value] of Object.entries(node.labels)) values.set(key, (values.get(key) ?? new Set()).add(value));
  }
  const keys = [...values.keys()].filter((key) => values.get(key).size <= MAX_GROUPS && key !== "kubernetes.io/hostname");
  fill($("resource"), [new Option("fullest resource", ""), ...utilisation.map((each) => new Option(each.resource, each.resource))]);
  fill($("grouping"), [new Option("nothing", ""), ...keys.sort().map((key) => new Option(key, key, false, key === ZONE))]);
  $("resource").onchange = $("grouping").onchange = showMap;
  $("search").oninput = search;
  showRun(0);
}

start();
