// Each view turns a part of the server's answer into elements.

import { badge, card, facts, keyOf, make, soft } from "./parts.js";

const MEMBERS_OF_A_STAGE = 12;
const PHASES = { Complete: "Ok", Failed: "Problem", RolledBack: "Problem" };
const STATES = { Done: "Ok", Failed: "Problem", Unreachable: "Problem" };
const GRAVITY = { Problem: 0, Waiting: 1, Ok: 2 };

/** @type {<Item>(items: Item[], levelOf: (item: Item) => string) => Item[]} */
const gravestFirst = (items, levelOf) => items.toSorted((one, other) => GRAVITY[levelOf(one)] - GRAVITY[levelOf(other)]);
/** @type {(cards: HTMLElement[], words: string) => HTMLElement[] | HTMLElement} */
const orElse = (cards, words) => (cards.length ? cards : make("p.card.soft", {}, words));
const phaseLevel = (rollout) => PHASES[rollout.status.phase] ?? "Waiting";

export function summary({ members, counts, rollouts, holds }) {
  const tile = (title, figure, level, words) =>
    make(`div.card.${level}`, {}, soft(title), make("p.figure", {}, figure), make("div", {}, badge(level, words)));
  const down = members.filter((member) => !member.ready).length;
  const [failed, moving] = ["Problem", "Waiting"].map((level) => rollouts.filter((it) => phaseLevel(it) === level).length);
  const held = holds.reduce((sum, hold) => sum + hold.count, 0);
  const verdict = (bad, badWords, busy, busyWords, wellWords) => {
    if (bad) return ["Problem", `${bad.toLocaleString()} ${badWords}`];
    return busy ? ["Waiting", `${busy.toLocaleString()} ${busyWords}`] : ["Ok", wellWords];
  };
  const objects = (counts.Problem + counts.Waiting + counts.Ok).toLocaleString();
  return [
    tile("Members", members.length, ...verdict(down, "not ready", 0, "", "all ready")),
    tile("Objects", objects, ...verdict(counts.Problem, "with problems", counts.Waiting, "waiting", "all well")),
    tile("Rollouts", rollouts.length, ...verdict(failed, "failed or rolled back", moving, "under way", "none under way")),
    tile("Held copies", held, ...verdict(held, "to approve", 0, "", "nothing to approve")),
  ];
}

export function members(all) {
  const view = (member) =>
    card(
      member.level,
      member.name,
      badge(member.level, member.reason),
      soft([member.mode, member.kubernetesVersion, member.agentVersion && `agent ${member.agentVersion}`].filter(Boolean).join(" · ")),
      member.message && make("p", {}, member.message),
      make("div.row", {}, Object.entries(member.labels).map(([key, value]) => make("span.tag", {}, `${key}=${value}`))),
    );
  return orElse(gravestFirst(all, (member) => member.level).map(view), "No member is in sight. Add one with federation join.");
}

function stage(name, status) {
  const levelOf = (member) => STATES[member.state] ?? "Waiting";
  const inStage = gravestFirst((status.clusters ?? []).filter((member) => member.stage === name), levelOf);
  const done = inStage.filter((member) => member.state === "Done").length;
  const chip = (member) => badge(levelOf(member), `${member.name}: ${member.state}, rev ${member.revision}`, member.message);
  return (
    (inStage.length > 0 || name !== "rest") &&
    make(
      "li.stage",
      { "aria-current": status.stage === name && "step" },
      make("div.top", {}, make("strong", {}, name), make("span.soft", {}, `${done} of ${inStage.length} done`)),
      make("progress", { max: inStage.length || 1, value: done, "aria-label": `Stage ${name}` }),
      make("div.row", {}, inStage.slice(0, MEMBERS_OF_A_STAGE).map(chip)),
      inStage.length > MEMBERS_OF_A_STAGE && soft(`and ${inStage.length - MEMBERS_OF_A_STAGE} more`),
    )
  );
}

export function rollouts(all) {
  const view = (rollout) =>
    card(
      phaseLevel(rollout),
      keyOf(rollout),
      badge(phaseLevel(rollout), rollout.status.phase ?? "NotObserved"),
      soft(rollout.status.message),
      make("ol.stages", {}, [...rollout.stages, "rest"].map((name) => stage(name, rollout.status))),
    );
  return orElse(gravestFirst(all, phaseLevel).map(view), "There is no RolloutPolicy, so edits reach every member at once.");
}

export function holds(all) {
  const view = ({ listing, count }) =>
    card(
      "Problem",
      `${listing.action} in ${listing.member}`,
      badge("Problem", listing.causes.join(", ")),
      make("ul", {}, listing.copies.map((copy) => make("li", {}, `${copy.kind} ${keyOf(copy)}`))),
      count > listing.copies.length && soft(`and ${count - listing.copies.length} more`),
      soft(listing.message),
      soft("Undo the cause to cancel it. To go ahead:"),
      make("code", {}, `federation approve ${listing.id}`),
      listing.action === "Remove" && soft("To keep the copies, unmanaged:"),
      listing.action === "Remove" && make("code", {}, `federation approve ${listing.id} --keep`),
    );
  return orElse(all.map(view), "Nothing waits for an approval.");
}

export function grid({ columns, hiddenColumns, rows }) {
  if (!rows.length) return soft("No object matches.");
  const cell = (copy) =>
    make("td", {}, copy ? badge(copy.level, copy.reason, copy.message) : make("span.soft", { role: "img", "aria-label": "Not placed" }, "–"));
  const line = (row) => {
    const key = new URLSearchParams({ type: row.type, namespace: row.namespace ?? "", name: row.name });
    const title = make("button.open", { type: "button", "data-key": String(key), "aria-haspopup": "dialog" }, row.type === "namespaces" ? row.name : keyOf(row));
    const message = row.level !== "Ok" && row.message && make("p.soft.brief", {}, row.message);
    const head = make("th", { scope: "row" }, make("div.row", {}, title, make("span.tag", {}, row.kind)), message);
    return make("tr", {}, head, cell(row), row.clusters.map(cell));
  };
  const heads = ["Object", "State", ...columns].map((name) => make("th", { scope: "col" }, name));
  return [
    make("table", { "aria-labelledby": "objects-title" }, make("thead", {}, make("tr", {}, heads)), make("tbody", {}, rows.map(line))),
    hiddenColumns > 0 && soft(`${hiddenColumns} more members are not shown. Choose one under Member.`),
  ];
}

function drift({ manager, deleted, time }) {
  const unnamed = deleted ? "A deletion" : "A change that left no name";
  return `${manager ? `A change by ${manager}` : unnamed} was undone at ${time}`;
}

function account(member) {
  const setting = ({ op, path, value, source }) =>
    make("span", {}, make("code", {}, `${op} ${path}${value === null ? "" : ` = ${JSON.stringify(value)}`}`), ` (${source})`);
  return card(
    member.status?.level ?? "Ok",
    member.name,
    member.status ? badge(member.status.level, member.status.reason) : make("span.tag", {}, "No copy"),
    facts([
      [member.chosen ? "Chosen" : "Not chosen", member.because],
      ["Status", member.status?.message],
      ...member.overrides.map((each) => ["Override", setting(each)]),
      ["Replicas", member.replicas && `${member.replicas.replicas}: ${member.replicas.message}`],
      ["Drift", member.lastDrift && drift(member.lastDrift)],
      ["Hold", member.hold],
      ["Rollout", member.rollout],
      ["No manifest", member.noManifestBecause],
    ]),
    member.manifest && make("details", {}, make("summary", { "data-key": member.name }, "Manifest"), make("pre", {}, member.manifest)),
  );
}

export function explanation(object) {
  if (object.notice) return soft(object.notice);
  const overall = facts([
    ["Status", object.message],
    ["Frozen", object.frozenBecause],
    ["Replicas", object.replicas],
    ["Rollout", object.rollout],
    ...object.notes.map((note) => ["Note", note]),
  ]);
  return [card(object.level, object.kind, badge(object.level, object.reason), overall), ...object.clusters.map(account)];
}
