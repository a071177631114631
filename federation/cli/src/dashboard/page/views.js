// Each view turns a part of the server's answer into elements.

import { addressOf, view } from "./address.js";
import { badge, card, command, counted, facts, fold, keyOf, make, prose, soft, tone } from "./parts.js";

/** A list of up to this many members is shown in full. A longer one gives the room to those that need attention. */
const FEW = 6;
const OPEN_CARDS = 3;
/** The window that a table with one member's column needs, and what each further column adds. */
const NARROWEST_TABLE_PX = 680;
const COLUMN_PX = 160;
const GRAVITY = { Problem: 0, Waiting: 1, Unknown: 2, Ok: 3 };

/** @type {<Item>(items: Item[], levelOf?: (item: Item) => string) => Item[]} */
const gravestFirst = (items, levelOf = (item) => item.level) =>
  items.toSorted((one, other) => (GRAVITY[levelOf(one)] ?? 4) - (GRAVITY[levelOf(other)] ?? 4));
const empty = (words) => make("p.card.soft", {}, prose(words));
const objectsAddress = (filters) => `${addressOf(filters)}#objects`;

/** @type {(cards: HTMLElement[], noun: string) => HTMLElement[]} */
function foldRest(cards, noun) {
  const rest = cards.slice(OPEN_CARDS);
  return [...cards.slice(0, OPEN_CARDS), rest.length > 0 && fold(counted(rest.length, `more ${noun}`), rest)];
}

/** @type {(members: {names: string[], count: number}, most?: number) => HTMLElement} */
function named({ names, count }, most = names.length) {
  const shown = names.slice(0, most);
  const items = shown.flatMap((name, at) => [at > 0 && " ", make("span.name", {}, name, at < shown.length - 1 && ",")]);
  return make("span", {}, items, count > shown.length && ` and ${count - shown.length} more`);
}

export function notices(link, notes = []) {
  const doubt = link.message && make(`p.card.notice.${link.level}`, {}, make("span", {}, prose(link.message)));
  const sentence = (note) => `${note[0].toUpperCase()}${note.slice(1)}.`;
  const limits = notes.length > 0 && make("ul.card.notice.Unknown", {}, notes.map((note) => make("li", {}, prose(sentence(note)))));
  return [doubt, limits];
}

export function summary({ members, counts, rollouts, preferences, held, whole }) {
  const tile = (title, address, figure, findings, isWhole, allIsWell) => {
    const found = findings.filter(([, count]) => count).map(([level, count, words]) => [level, `${count.toLocaleString()} ${words}`]);
    if (!isWhole) found.push(["Unknown", figure === "–" ? "not visible to you" : "some may be hidden"]);
    if (!found.length) found.push(tone("Ok") === "Ok" ? allIsWell : ["Unknown", "not confirmed"]);
    const badges = make("div.row", {}, found.map((each) => badge(...each)));
    return make(`a.card.tile.${found[0][0]}`, { href: address, "data-key": title }, soft(title), make("p.figure", {}, figure.toLocaleString()), badges);
  };
  const count = (items, level) => items.filter((item) => item.level === level).length;
  const states = rollouts.map((rollout) => rollout.state);
  const objects = Object.values(counts).reduce((sum, each) => sum + each);
  const ofMembers = [
    ["Problem", count(members, "Problem"), "with problems"],
    ["Waiting", count(members, "Waiting"), "waiting"],
  ];
  const ofObjects = [
    ["Problem", counts.Problem, "with problems"],
    ["Problem", count(preferences, "Problem"), "not split"],
    ["Waiting", counts.Waiting, "waiting"],
    ["Waiting", count(preferences, "Waiting"), "waiting to be split"],
    ["Unknown", counts.Unknown, "not judged"],
  ];
  const ofRollouts = [
    ["Problem", count(states, "Problem"), "failed or undone"],
    ["Waiting", count(states, "Waiting"), "unfinished"],
    ["Unknown", count(states, "Unknown"), "unproven"],
  ];
  const unlessNone = (total, words) => (total ? ["Ok", words] : ["Unknown", "none yet"]);
  return [
    tile("Members", "#members", whole.members ? members.length : "–", ofMembers, whole.members, unlessNone(members.length, "all ready")),
    tile("Objects", objectsAddress({ level: counts.Problem && "Problem" }), objects, ofObjects, whole.objects, unlessNone(objects, "all well")),
    tile("Rollouts", "#rollouts", whole.rollouts ? rollouts.length : rollouts.length || "–", ofRollouts, whole.rollouts, ["Ok", "none under way"]),
    tile("Held copies", "#holds", held, [["Problem", held, "to answer"]], whole.holds, ["Ok", "nothing held"]),
  ];
}

export function member(member) {
  const problems = objectsAddress({ member: member.name, level: "Problem" });
  return card(
    member.name,
    member.level,
    make("a", { href: objectsAddress({ member: member.name }) }, member.name),
    badge(member.level, member.reason),
    soft([member.mode, member.kubernetesVersion, member.agentVersion && `agent ${member.agentVersion}`].filter(Boolean).join(" · ")),
    member.message && make("p", {}, prose(member.message)),
    make(
      "div.row",
      {},
      member.problems > 0 && make("a.count", { href: problems }, counted(member.problems, "copy with a problem", "copies with problems")),
      Object.entries(member.labels).map(([key, value]) => make("span.tag", {}, `${key}=${value}`)),
    ),
  );
}

export function members({ members, whole }) {
  if (!whole.members) return empty("You may not list the members, so their state is unknown. The objects below name those that they are placed on.");
  if (!members.length) return empty("No member has joined. Add one with `federation join`.");
  const sorted = gravestFirst(members.toSorted((one, other) => other.problems - one.problems));
  const cards = members.length <= FEW ? members.length : Math.min(FEW, members.filter((it) => it.level !== "Ok").length);
  const chip = ({ name, level, reason, problems }) =>
    make(
      "a.chip",
      { href: objectsAddress({ member: name }), "data-key": name },
      badge(level, level === "Ok" ? name : `${name}: ${reason}`),
      problems > 0 && make("span.count", {}, counted(problems, "problem")),
    );
  return [
    cards > 0 && make("div.cards", { "data-key": "cards" }, sorted.slice(0, cards).map(member)),
    cards < members.length && make("div.card.row", { "data-key": "chips" }, sorted.slice(cards).map(chip)),
  ];
}

function stage(name, rollout) {
  const inStage = gravestFirst(rollout.members.filter((member) => member.stage === name));
  if (!inStage.length && name === "rest") return null;
  const done = inStage.filter((member) => member.reason === "Done").length;
  const alike = Map.groupBy(inStage, ({ reason, revision, message }) => JSON.stringify([reason, revision, message]));
  const line = (members) => {
    const [{ level, reason, revision, message }] = members;
    const names = named({ names: members.map((member) => member.name), count: members.length }, level === "Problem" ? undefined : FEW);
    return make("div", {}, make("div.group", {}, badge(level, `${reason}, rev ${revision}`), names), level === "Problem" && soft(message));
  };
  const lines = [...alike.values()].map(line);
  return make(
    "li.stage",
    { "aria-current": rollout.stage === name && "step", "data-key": name },
    make("div.top", {}, make("strong", {}, name), make("span.soft", {}, `${done} of ${inStage.length} done`)),
    make("progress", { max: inStage.length || 1, value: done, "aria-label": `Stage ${name}` }),
    lines.slice(0, FEW),
    lines.length > FEW && fold("More members", lines.slice(FEW)),
  );
}

export function rollouts({ rollouts, whole }) {
  if (!whole.rollouts && !rollouts.length) return empty("You may not list all RolloutPolicies, so their state is unknown.");
  if (!rollouts.length) return empty("There is no RolloutPolicy, so edits reach every member at once.");
  const one = (rollout) => {
    const { level, reason, message } = rollout.state;
    const stages = rollout.members.length > 0 && make("ol.stages", {}, [...new Set([...rollout.stages, "rest"])].map((name) => stage(name, rollout)));
    const key = keyOf(rollout);
    return card(key, level, key, badge(level, reason), soft(message), level === "Ok" ? fold("Stages", stages) : stages, rollout.commands.map(command));
  };
  return foldRest(gravestFirst(rollouts, (rollout) => rollout.state.level).map(one), "rollout");
}

export function holds({ holds, moreHolds, whole }) {
  if (!holds.length) return empty(whole.holds ? "No hold is reported." : "No hold is reported on the objects that you may list.");
  const title = (copy) => `${copy.kind} ${keyOf(copy)}${copy.kind === "Namespace" ? " with all that is in it" : ""}`;
  const one = ({ listing, count, commands }) =>
    card(
      listing.id,
      "Problem",
      `${listing.action} in ${listing.member}`,
      badge("Problem", listing.causes.join(", ")),
      make("p", {}, named({ names: listing.copies.map(title), count })),
      soft(listing.message),
      make("p", {}, "If this is a mistake, undo its cause, and the hold ends by itself."),
      commands.map(command),
    );
  return [...foldRest(holds.map(one), "hold"), moreHolds > 0 && soft(`\`federation holds\` lists ${moreHolds} more.`)];
}

/** A preference that is in trouble leaves the last split in force, so its workload alone would look well. */
export function preferences({ preferences }) {
  const one = (each) => card(keyOf(each), each.level, `ReplicaSchedulingPreference ${keyOf(each)}`, badge(each.level, each.reason), soft(each.message));
  return foldRest(gravestFirst(preferences).map(one), "preference");
}

/** Each message with the members that have it. They go unnamed only where the line above has just named them. */
function messages(group, isUnderNames) {
  const line = (message) =>
    make("p.soft.brief", {}, !(isUnderNames && message.count === group.count) && make("b", {}, named(message, FEW), ": "), prose(message.text));
  return [...group.messages.map(line), group.more > 0 && soft(`${counted(group.more, "other message")}: open the object to read them.`)];
}

/** Each member has a column if all fit the window. Otherwise a row lists its members by state, the gravest first. */
export function grid({ columns, rows }) {
  const current = view();
  if (!rows.length) {
    const isFiltered = addressOf({ ...current, page: "", object: "" }) !== "/";
    return make("p.soft", {}, isFiltered ? ["No object matches. ", make("a", { href: objectsAddress({}) }, "Clear the filters")] : "There is no federated object to show.");
  }
  const hasColumns = columns.length > 0 && innerWidth >= NARROWEST_TABLE_PX + (columns.length - 1) * COLUMN_PX;
  const cell = (row, name) => {
    const group = row.groups.find((each) => each.names.includes(name));
    return make("td", {}, group ? badge(group.level, group.reason) : make("span.soft", { role: "img", "aria-label": "Not placed" }, "–"));
  };
  const listed = (group) => {
    const names = group.level !== "Problem" && group.count > 2 * FEW ? counted(group.count, "member") : named(group);
    return make("div", {}, make("div.group", {}, badge(group.level, group.reason), names), messages(group, true));
  };
  const line = (row) => {
    const object = `${row.type}/${keyOf(row)}`;
    const title = make("a.open", { href: addressOf({ ...current, object }), "aria-haspopup": "dialog" }, row.type === "namespaces" ? row.name : keyOf(row));
    const head = make(
      "th",
      { scope: "row" },
      make("div.row", {}, title, make("span.tag", {}, row.kind), row.deleting && make("span.tag", {}, "Deleting")),
      row.message && make("p.soft.brief", {}, prose(row.message)),
      hasColumns && row.groups.flatMap((group) => messages(group, false)),
    );
    const copies = hasColumns ? columns.map((name) => cell(row, name)) : make("td.copies", {}, row.groups.length ? row.groups.map(listed) : soft("No copy"));
    return make("tr", { "data-key": object }, head, make("td.state", {}, badge(row.level, row.reason)), copies);
  };
  const heads = ["Object", "State", ...(hasColumns ? columns : ["Copies"])].map((name) => make("th", { scope: "col" }, name));
  return make(hasColumns ? "table" : "table.listed", { "aria-labelledby": "objects-title" }, make("thead", {}, make("tr", {}, heads)), make("tbody", {}, rows.map(line)));
}

function drift({ manager, deleted, time }) {
  const unnamed = deleted ? "A deletion" : "A change that left no name";
  return `${manager ? `A change by ${manager}` : unnamed} was undone at ${time}`;
}

function account(member) {
  const setting = ({ op, path, value, source }) =>
    make("span", {}, make("code", {}, `${op} ${path}${value === null ? "" : ` = ${JSON.stringify(value)}`}`), ` (${source})`);
  return card(
    member.name,
    member.status?.level ?? "Unknown",
    member.name,
    member.status ? badge(member.status.level, member.status.reason) : make("span.tag", {}, "No copy"),
    facts([
      ["Status", member.status?.message],
      [member.chosen ? "Chosen" : "Not chosen", member.because],
      ...member.overrides.map((each) => ["Override", setting(each)]),
      ["Replicas", member.replicas && `${member.replicas.replicas}: ${member.replicas.message}`],
      ["Drift", member.lastDrift && drift(member.lastDrift)],
      ["Hold", member.hold],
      ["Rollout", member.rollout],
      ["No manifest", member.noManifestBecause],
    ]),
    member.manifest && fold("Manifest", make("pre", {}, member.manifest)),
  );
}

/** The member that the table is filtered by comes first, and then the gravest. */
export function explanation(object) {
  if (object.notice) return soft(object.notice);
  const overall = facts([
    ["Status", object.message],
    ["Frozen", object.frozenBecause],
    ["Replicas", object.replicas],
    ["Rollout", object.rollout],
    ...object.notes.map((note) => ["Note", note]),
  ]);
  const chosen = view().member;
  const accounts = gravestFirst(object.clusters, (member) => member.status?.level).sort((one, other) => (other.name === chosen) - (one.name === chosen));
  return [card("", object.level, object.kind, badge(object.level, object.reason), overall), ...accounts.map(account)];
}
