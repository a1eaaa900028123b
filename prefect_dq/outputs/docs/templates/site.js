const byId = (id) => document.getElementById(id);
const state = JSON.parse(byId("prefect-dq-state")?.textContent ?? "{}");

// Search: of runs on the home page and in an archive, and of rules on the other pages.

const search = byId("search");
const unloaded = (state.archives ?? []).slice();
let unsearched = 0;

function filter() {
  const terms = search.value.toLowerCase().split(/\s+/);
  const status = byId("status")?.value;
  const isAsked = Boolean(search.value.trim() || status);
  if (isAsked) unloaded.splice(0).forEach(load);
  let shown = 0;
  for (const item of document.querySelectorAll("#runs .run, .rule")) {
    item.words ??= `${item.textContent} ${item.dataset.names} ${state.columns?.[item.dataset.columns] ?? ""}`.toLowerCase();
    const isWanted = (!status || status.includes(item.dataset.status)) && terms.every((term) => item.words.includes(term));
    item.hidden = !isWanted || (item.isArchived && !isAsked);
    shown += !item.hidden;
  }
  byId("nothing").hidden = shown > 0 || !(isAsked || byId("runs") || state.expectations);
}

function load(archive) {
  const script = document.createElement("script");
  script.onerror = () => {
    byId("unsearched").textContent = `The search could not read ${++unsearched} of the pages below. Open them to search them.`;
  };
  if (!archive.search) return script.onerror();
  script.src = archive.search;
  script.async = false;
  document.head.append(script);
}

// Each archive's script calls this, oldest first.
function addArchived(markup) {
  const rows = document.createRange().createContextualFragment(markup);
  for (const row of rows.children) Object.assign(row, { isArchived: true, hidden: true });
  byId("runs").insertBefore(rows, [...byId("runs").children].find((row) => row.isArchived) ?? null);
  filter();
}

// A link to a rule shows it, whatever the filters say.
function reveal() {
  const target = byId(location.hash.slice(1));
  if (!target) return;
  if (!target.offsetParent) {
    search.value = "";
    if (byId("failed-only")) byId("failed-only").checked = false;
    filter();
  }
  if (target.matches(".rule")) target.querySelectorAll("details").forEach((fold) => (fold.open = true));
  target.scrollIntoView();
}

search.addEventListener("input", filter);
byId("status")?.addEventListener("input", filter);
addEventListener("pageshow", filter); // the browser restores the fields on the way back
addEventListener("hashchange", reveal);
reveal();

// Whether a dataset is overdue. Times are in hours since 1970.

const HOUR = 3600e3, DAY = 24, WEEK = 168, FEWEST_RUNS = 5;
const median = (numbers) => numbers.slice().sort((a, b) => a - b)[numbers.length >> 1];
const weekday = (hour) => new Date(hour * HOUR).getUTCDay();

// When the next run should come, and how late it may be. Nothing if the runs show no rhythm.
function nextRun(hours) {
  if (hours.length < FEWEST_RUNS) return null;
  const gaps = hours.slice(1).map((hour, place) => hour - hours[place]);
  const usual = median(gaps), last = hours.at(-1), span = last - hours[0];
  if (gaps.filter((gap) => Math.abs(gap - usual) <= usual / 4 + 1).length < 0.4 * gaps.length) return null;
  // A night or a weekend is as long as the pause that followed the same hour of earlier weeks, or at first of days.
  const period = span >= WEEK - usual / 2 ? WEEK : DAY;
  const moments = [1, 2, 3].map((times) => last - times * period).filter((moment) => moment >= hours[0] - usual / 2);
  const pauses = moments.map((moment) => hours.find((hour) => hour > moment + usual / 2) - moment).filter(Boolean);
  let due = last + Math.max(usual, median(pauses) ?? (span < DAY ? DAY - span : 0));
  // In its first week, a dataset has not shown whether it runs at weekends.
  const isUnseenWeekend = (hour) => weekday(hour) % 6 === 0 && !hours.some((seen) => weekday(seen) === weekday(hour));
  if (period === DAY && isUnseenWeekend(due)) due += 2 * DAY;
  return { due, grace: Math.max(usual / 2, 2) + 1 };
}

function markOverdue(card, due) {
  const element = (tag, className, textContent) => Object.assign(document.createElement(tag), { className, textContent });
  const time = new Date(due * HOUR).toISOString().slice(0, 16).replace("T", " ");
  card.querySelector(".badges").prepend(element("span", "badge overdue", "overdue"));
  card.querySelector(".standing").append(element("p", "found overdue", `A run was due around ${time} UTC`));
  if (card.matches(".failed, .errored")) return;
  card.classList.replace("passed", "overdue");
  card.remove();
  byId("datasets").insertBefore(card, byId("datasets").querySelector(".dataset:is(.warned, .muted, .passed)"));
}

let overdue = 0;
for (const card of document.querySelectorAll(".dataset")) {
  const { hours, lag = 0 } = state.datasets[card.dataset.number];
  const next = nextRun(hours);
  if (next && Date.now() / HOUR > next.due + lag + next.grace) {
    markOverdue(card, next.due + lag);
    overdue++;
  }
}
if (overdue) byId("overdue").textContent = state.datasets.length === 1 ? "; it is overdue" : `; ${overdue} ${overdue === 1 ? "is" : "are"} overdue`;
