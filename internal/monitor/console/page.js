"use strict";

const pollMillis = 1500, patienceMillis = 8000, rows = 8;
const byId = id => document.getElementById(id);

// The Authorization header, or "". It is kept nowhere else, so a reload logs out.
let login = "";
let overview = null, report = null;

// asText spells out the characters that would hide or reorder the text around them.
const asText = text => String(text).replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, c => "\\u" + c.codePointAt(0).toString(16).padStart(4, "0"));

// fill gives an element its attributes and children. A child that is not a node becomes text, never markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.map(child => child instanceof Node ? child : asText(child)));
  return node;
}
const element = (tag, kind, ...children) => fill(document.createElement(tag), kind ? {class: kind} : {}, children);
const shape = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// show leaves alone a part in which the reader is selecting text, such as a session's id.
function show(id, ...children) {
  const part = byId(id), selection = getSelection();
  if (selection.isCollapsed || !part.contains(selection.anchorNode)) part.replaceChildren(...children);
}

function short(value) {
  for (const [unit, size] of [["G", 1e9], ["M", 1e6], ["k", 1e3]]) {
    if (value >= size) return Number((value / size).toPrecision(3)) + unit;
  }
  return String(Number(value.toPrecision(value < 1 ? 2 : 3)));
}
const shortOrDash = value => value ? short(value) : "–";
const clock = at => new Date(at).toLocaleTimeString([], {hourCycle: "h23"});
const dated = at => new Date(at).toDateString() === new Date().toDateString() ? clock(at) : new Date(at).toLocaleString([], {hourCycle: "h23"});

// table takes columns of [heading, class, function from a row to its cell].
function table(columns, list, ifEmpty) {
  if (!list.length) return element("p", "quiet", ifEmpty);
  return element("table", "",
    element("tr", "", ...columns.map(([heading, kind]) => element("th", kind, heading))),
    ...list.map(row => element("tr", "", ...columns.map(([, kind, cell]) => element("td", kind, cell(row) ?? "–")))));
}

// plot takes lines of [label, field of a point]. A value below zero is a gap.
function plot(id, lines, points) {
  const width = byId(id).clientWidth, height = 130, left = 38, top = 8, bottom = 18;
  const end = points.at(-1)?.at ?? Date.now(), start = Math.min(points[0]?.at ?? end, end - 60e3);
  const most = Math.max(...lines.flatMap(([, field]) => points.map(p => p[field])), 0) || 1;
  const power = 10 ** Math.floor(Math.log10(most)), ceiling = [1, 2, 3, 4, 6, 8, 10].map(n => n * power).find(n => n >= most);
  const x = at => (left + (at - start) / (end - start) * (width - left - 2)).toFixed(1);
  const y = value => top + (1 - value / ceiling) * (height - top - bottom);

  const picture = shape("svg", {viewBox: `0 0 ${width} ${height}`, height, role: "img", "aria-label": lines.map(([label]) => label).join(", ")});
  for (const value of [0, ceiling / 2, ceiling]) {
    picture.append(shape("line", {x1: left, x2: width, y1: y(value), y2: y(value)}), shape("text", {x: left - 6, y: y(value) + 4, "text-anchor": "end"}, short(value)));
  }
  for (const [at, anchor] of [[start, "start"], [(start + end) / 2, "middle"], [end, "end"]]) {
    picture.append(shape("text", {x: x(at), y: height - 3, "text-anchor": anchor}, clock(at)));
  }
  lines.forEach(([, field], index) => {
    const steps = points.map((p, i) => p[field] < 0 ? "" : `${points[i - 1]?.[field] >= 0 ? "L" : "M"}${x(p.at)} ${y(p[field]).toFixed(1)}h0`);
    picture.append(shape("path", {d: steps.join(""), class: "line" + index}));
  });

  const legend = element("p", "legend");
  const describe = (point, ...more) => legend.replaceChildren(
    ...lines.map(([label, field], index) => element("span", "line" + index, label, " ", element("b", "", point?.[field] >= 0 ? short(point[field]) : "–"))), ...more);
  describe(points.at(-1));
  picture.onpointermove = event => {
    const point = points.find(p => x(p.at) >= event.offsetX);
    if (point) describe(point, element("time", "", clock(point.at)));
  };
  show(id, picture, legend);
}

function showState(text, isGood) {
  byId("state").textContent = text;
  byId("state").className = "badge " + (isGood ? "good" : "bad");
}

function showOverview() {
  if (!overview) return;
  const points = overview.points ?? [];
  document.title = `Rookery: server ${overview.server}`;
  byId("server").textContent = `server ${overview.server} · ${overview.version}`;
  showState(overview.ready ? "ready" : "not ready", overview.ready);

  const serving = cell => m => m.error ? "" : cell(m);
  show("members", table([
    ["Server", "", m => m.id === overview.server ? `${m.id} (this one)` : m.id],
    ["Role", "", m => m.error ? element("span", "bad", m.error) : element(m.role === "leader" ? "b" : "span", "", m.role)],
    ["Zxid", "name", serving(m => m.zxid)],
    ["Lag, txns", "number", serving(m => m.lag)],
    ["Connections", "number", serving(m => m.connections.toLocaleString())],
    ["In flight", "number", serving(m => m.outstanding.toLocaleString())],
    ["Znodes", "number", serving(m => m.znodes.toLocaleString())],
    ["Version", "", serving(m => m.version)],
  ], overview.members));

  plot("rates", [["reads", "reads"], ["writes", "updates"]], points);
  plot("latency", [["read p99", "readP99"], ["write p99", "updateP99"]], points);
  plot("fsync", [["p50", "fsyncP50"], ["p99", "fsyncP99"]], points);

  const newestFirst = (id, list, describe) => show(id, ...(list?.length
    ? [...list].reverse().map(item => element("p", "", element("time", "", dated(item.at)), ...describe(item)))
    : [element("p", "quiet", "None since this server started.")]));
  newestFirst("elections", overview.elections, e => [e.text]);
  newestFirst("snapshots", overview.snapshots, e => [e.text]);
  newestFirst("warnings", overview.warnings, w => [
    element("span", w.level === "WARN" ? "" : "bad", w.message), w.count > 1 ? ` (${w.count} times) ` : " ", element("span", "quiet", w.details)]);
}

function showTop() {
  byId("top").hidden = byId("logout").hidden = !login;
  byId("locked").hidden = byId("login").hidden = !!login;
  const measure = byId("measure").value, group = byId("group").value;
  const leading = list => (list ?? []).filter(row => row[measure] > 0).sort((a, b) => b[measure] - a[measure]).slice(0, rows);
  const load = [["Req/s", "requests"], ["Bytes/s", "bytes"], ["Errors/s", "errors"], ["Watches", "watches"], ["Ephemerals", "ephemerals"]]
    .map(([heading, field]) => [heading, "number", row => element("span", "",
      element("span", "bad", field === "errors" && row.error ? row.error + " " : ""), element(field === measure ? "b" : "span", "", shortOrDash(row[field])))]);
  const mostly = ["Mostly", "path", row => [row.op, row.path].join(" ")];
  const client = {
    sessions: [["Session", "name", row => row.name], ["Server", "", row => row.address && (row.server ?? 0)], ["Address", "name", row => row.address], ["Identity", "path", row => row.identity]],
    addresses: [["Address", "name", row => row.name]],
    identities: [["Identity", "path", row => row.name]],
  }[group];

  show("missing", ...(report?.members ?? []).filter(m => m.error).map(m => element("p", "bad", `Server ${m.id} is not shown: ${m.error}.`)));
  show("clients", table([...client, ...load, mostly], leading(report?.[group]), "None stands out."));
  show("paths", table([["Path", "path", row => row.name], ...load, mostly], leading(report?.paths), "None stands out."));
  show("subtrees", table([["Path", "path", s => s.path], ["Bytes", "number", s => short(s.bytes)], ["Znodes", "number", s => s.znodes.toLocaleString()]],
    (report?.subtrees ?? []).slice(0, rows), report?.subtrees ? "None stands out." : "They are being counted."));
  show("slowest", table([
    ["At", "", s => clock(s.at)], ["Server", "", s => s.server], ["Address", "name", s => s.address],
    ["Total", "number", s => element("b", "", short(s.millis))],
    ...["Read", "Order", "Log", "Commit", "Apply", "Reply"].map(stage => [stage, "number", s => shortOrDash(s.stageMillis[stage.toLowerCase()])]),
    ["Request", "path", s => `${s.op} ${s.path}` + (s.requests > 1 ? ` (and ${s.requests - 1} more)` : "")],
  ], (report?.slowest ?? []).slice(0, rows / 2), "None in the last minute."));
}

// ask returns null if the server refuses the login. Its paths are relative, so the page also works behind a proxy's prefix.
async function ask(method, name, authorization) {
  const response = await fetch("rookery/" + name, {
    method, headers: authorization ? {Authorization: authorization} : {}, cache: "no-store", redirect: "error", signal: AbortSignal.timeout(patienceMillis),
  });
  if (response.status === 401 || response.status === 403) return null;
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

function logOut(reason) {
  login = "";
  report = null;
  byId("refusal").textContent = reason;
  getSelection().removeAllRanges();
  showTop();
}

async function refresh() {
  const asked = login;
  let answers;
  try {
    answers = await Promise.all([ask("GET", "overview", asked), asked ? ask("POST", "top", asked) : {}]);
  } catch {
    showState("no answer from the server", false);
  }
  document.body.classList.toggle("stale", !answers);
  if (!answers || asked !== login) return;
  if (answers.includes(null)) return logOut("The login is no longer valid.");
  [overview, {top: report}] = answers;
  showOverview();
  showTop();
}

byId("login").onsubmit = async event => {
  event.preventDefault();
  const user = byId("user").value, password = byId("password").value;
  // A header takes bytes, and the server expects UTF-8.
  const tried = user || password ? String.fromCharCode(...new TextEncoder().encode(`digest ${user}:${password}`)) : "ip";
  byId("password").value = "";
  try {
    if (!await ask("GET", "overview", tried)) return logOut("Not a super user or the owner of /.");
  } catch {
    return logOut("No answer from the server.");
  }
  login = tried;
  await refresh();
};
byId("logout").onclick = () => { logOut(""); refresh(); };
byId("group").onchange = byId("measure").onchange = showTop;
onresize = showOverview;

(async () => {
  for (;;) {
    if (!document.hidden) await refresh();
    await new Promise(wake => setTimeout(wake, pollMillis));
  }
})();
