import { Chart } from './chart.js';
import { Refusal, accepted, byId, call, describe, element, number, sleep } from './page.js';

const INTERVAL_MS = 1000;
const LISTS_INTERVAL_MS = 3000;
const KEY_NAME = 'likestream-admin-key';

const [rate, backlog, lag] = [
  ['Write rate', 'changes a second'],
  ['Backlog', 'entries'],
  ['Commit lag', 'ms'],
].map(([title, unit]) => new Chart(byId('charts'), { title, unit, readings: 120, span: 'last 2 minutes' }));

/** @param {string} path */
const get = (path) => call(path, { key: sessionStorage.getItem(KEY_NAME) });
/** @param {string} id */
const typed = (id) => /** @type {HTMLInputElement} */ (byId(id)).value.trim();
/** @param {string | null} time */
const clock = (time) => (time ? `${time.slice(0, 19).replace('T', ' ')} UTC` : '–');

/** Leaves what is the same alone, so that a selection stays and a screen reader does not repeat it. @param {string} id @param {Node[]} nodes */
function show(id, ...nodes) {
  const next = element('div', {}, ...nodes);
  if (!byId(id).firstChild?.isEqualNode(next)) byId(id).replaceChildren(next);
}

/** @param {string} text */
const note = (text) => element('p', { class: 'quiet' }, text);

/** @param {string[]} headings @param {string[][]} rows */
function table(headings, rows) {
  const row = (/** @type {string} */ tag, /** @type {string[]} */ cells) => element('tr', {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element('table', {}, element('thead', {}, row('th', headings)), element('tbody', {}, ...rows.map((cells) => row('td', cells))));
}

/** @param {'good' | 'bad' | ''} tone @param {string[]} sentences */
function tell(tone, sentences) {
  byId('verdict').className = `verdict ${tone}`;
  const marked = (/** @type {string} */ text) => text.split('`').map((part, index) => (index % 2 ? element('code', {}, part) : part));
  const capital = (/** @type {string} */ text) => text.replace(/^(?!likestream)./, (first) => first.toUpperCase());
  show('verdict', ...sentences.map((text) => element('p', {}, ...marked(`${capital(text)}.`))));
}

/** @param {Status} status */
function showStatus({ problems, consumers, partitions, ...status }) {
  tell(problems.length ? 'bad' : 'good', problems.length ? problems : ['all is well']);
  backlog.add(status.backlog);
  lag.add(status.commit_lag_ms);
  byId('consumers').textContent = `Consumers: ${consumers.join(', ') || 'none'}`;
  byId('queued').textContent = `Queued writes: ${number(status.queued)}`;
  const rows = partitions.map((partition) => [
    `${partition.partition}`,
    partition.state,
    number(partition.backlog),
    number(partition.pending),
    partition.oldest_age_ms === null ? '–' : `${(partition.oldest_age_ms / 1000).toFixed(1)} s`,
    `${partition.consumers}`,
    clock(partition.last_commit),
    partition.last_error ?? '–',
  ]);
  show('partitions', table(['#', 'State', 'Backlog', 'Pending', 'Oldest', 'Consumers', 'Last commit', 'Last error'], rows));
}

async function watchStatus() {
  /** @type {{total: number, at: number} | undefined} */
  let last;
  for (; ; await sleep(INTERVAL_MS)) {
    try {
      const status = await get('status');
      const now = { total: accepted(status), at: performance.now() };
      if (last) rate.add(Math.max(0, ((now.total - last.total) * 1000) / (now.at - last.at)));
      last = now;
      showStatus(status);
      [byId('sign-in').hidden, byId('board').hidden] = [true, false];
    } catch (error) {
      [rate, backlog, lag].forEach((chart) => chart.blank());
      if (error instanceof Refusal && [401, 403].includes(error.status)) await signIn();
      else tell('bad', [describe(error).replace('; it is safe to try again', '')]);
    }
  }
}

async function signIn() {
  const hadKey = sessionStorage.getItem(KEY_NAME) !== null;
  tell(hadKey ? 'bad' : '', [hadKey ? 'that is not an admin key' : 'the console needs a key from `LIKESTREAM_ADMIN_KEYS`']);
  sessionStorage.removeItem(KEY_NAME);
  [byId('sign-in').hidden, byId('board').hidden] = [false, true];
  byId('key').focus();
  await new Promise((resolve) => byId('sign-in').addEventListener('submit', resolve, { once: true }));
  sessionStorage.setItem(KEY_NAME, typed('key'));
}

/**
 * @template Item
 * @param {string} id
 * @param {string} path
 * @param {string[]} headings
 * @param {(item: Item) => string[]} cells
 */
async function showList(id, path, headings, cells) {
  try {
    const { items } = await get(path);
    show(id, items.length ? table(headings, items.map(cells)) : note('None.'));
  } catch (error) {
    show(id, note(describe(error)));
  }
}

/** @param {{id: string, state: string, removed: number, accepted_at: string}} purge */
const purgeCells = (purge) => [purge.state, number(purge.removed), clock(purge.accepted_at), purge.id];

/** @param {{found_at: string, reason: string, event: Record<string, string> | null}} letter */
const letterCells = ({ found_at, reason, event }) => [clock(found_at), reason, event ? `${event.type}: ${event.actor} → ${event.target}` : '–'];

/** @param {{relation: string, role: string, redis_count: number | null, mysql_count: number, settled: boolean}} node */
function nodeCells({ relation, role, redis_count: cached, mysql_count: stored, settled }) {
  const difference = settled ? 'they differ; run likestream verify' : 'changes are on their way';
  const verdict = cached === null ? 'not cached' : cached === stored ? 'they agree' : difference;
  return [relation, role, cached === null ? '–' : number(cached), number(stored), verdict];
}

let searched = '';
const search = () => showList('nodes', `status/nodes?id=${encodeURIComponent(searched)}`, ['Relation', `${searched} as`, 'Redis', 'MySQL', ''], nodeCells);

async function watchLists() {
  for (;;) {
    if (byId('board').hidden) {
      await sleep(INTERVAL_MS / 4);
      continue;
    }
    await showList('purges', 'purges', ['State', 'Removed', 'Accepted', 'Job'], purgeCells);
    await showList('dead-letters', 'status/dead-letters', ['Found', 'Reason', 'Event'], letterCells);
    if (searched) await search();
    await sleep(LISTS_INTERVAL_MS);
  }
}

addEventListener('submit', (event) => event.preventDefault());
byId('search').addEventListener('submit', () => {
  searched = typed('search-id');
  search();
});
watchStatus();
watchLists();
