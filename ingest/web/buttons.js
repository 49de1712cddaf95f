// <like-button> and <follow-button>. Served without its comment lines, and so under 5 KB gzipped.
(() => {
  'use strict';
  const THROTTLE_MS = 1000, TIMEOUT_MS = 15000, MAX_ATTEMPTS = 10, MAX_PAUSE_MS = 60000, MAX_TARGETS = 1000, RENEW_AHEAD_MS = 15000;
  const script = /** @type {HTMLScriptElement} */ (document.currentScript);
  const api = new URL('v1/', script.src);
  /** @type {Set<EdgeButton>} */
  const buttons = new Set();

  /** @param {number} ms */
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  /** @param {{status: number}} refusal */
  const mayPass = ({ status }) => status >= 500 || status === 429 || status === 408;

  /** @param {string} token @returns {{sub?: string, exp?: number}} */
  function claimsOf(token) {
    try {
      const bytes = Uint8Array.from(atob(token.split('.')[1].replace(/-/g, '+').replace(/_/g, '/')), (c) => c.charCodeAt(0));
      // A 64-bit number would be rounded.
      return JSON.parse(new TextDecoder().decode(bytes).replace(/("sub"\s*:\s*)(-?\d+)/, '$1"$2"'));
    } catch {
      return {};
    }
  }

  /** @param {Login} [login] */
  function signIn(login) {
    const next = new User(login ?? {});
    if (next.actor && next.actor === user.actor) {
      user.getToken = next.getToken;
      user.hold(next.token);
      return;
    }
    flush();
    user = next;
    buttons.forEach((button) => button.bind());
  }

  class User {
    /** @type {Map<string, Pair>} */
    pairs = new Map();
    /** @type {Set<Pair>} */
    unloaded = new Set();
    /** @type {Promise<void> | undefined} */
    renewing;
    token = '';
    renewAt = Infinity;

    /** @param {Login} login */
    constructor({ token, getToken, actor }) {
      this.getToken = getToken;
      this.actor = this.hold(token) ?? actor;
      this.hasAsked = !!this.token;
    }

    /** Gives the token's user. What is no token, such as a login page, makes a visitor. */
    hold(token = '') {
      const { sub, exp = 0 } = claimsOf(token), renewAt = exp * 1000 - RENEW_AHEAD_MS;
      this.token = sub ? token.trim() : '';
      this.renewAt = renewAt > Date.now() ? renewAt : Infinity;
      return sub;
    }

    renew() {
      return (this.renewing ??= Promise.race([this.getToken?.(), sleep(TIMEOUT_MS).then(() => Promise.reject())])
        .then((token) => {
          const actor = this.hold(token);
          if (this.actor && this.actor !== actor) {
            // One user's clicks are never sent as another's.
            this.hold();
            if (user === this) signIn({ token, getToken: this.getToken });
          } else if (!this.actor && actor) {
            this.actor = actor;
            if (this.hasAsked) this.refresh();
          }
          this.hasAsked = true;
        })
        .finally(() => (this.renewing = undefined)));
    }

    refresh() {
      this.pairs.forEach((pair) => this.load(pair));
    }

    /** @param {Call} call */
    send([method, path, body]) {
      const headers = new Headers(body && { 'Content-Type': 'application/json' });
      if (this.token) headers.set('Authorization', `Bearer ${this.token}`);
      const signal = AbortSignal.timeout(TIMEOUT_MS);
      return fetch(api + path, { method, headers, body: JSON.stringify(body), keepalive: !body, signal });
    }

    /**
     * Gives the reply, or throws the final refusal. `describe` is asked anew for each attempt.
     * @param {() => Call | undefined} describe
     * @param {() => void} [failed]
     */
    async request(describe, failed) {
      for (let attempt = 1, hasRenewed = false; ; attempt++) {
        let problem = { status: 503, code: 'unavailable', detail: 'no answer' }, pause = 0;
        try {
          // Only a write has `failed`. A visitor who clicks may have logged in meanwhile.
          if (this.getToken && !this.token && (failed || !this.hasAsked)) await this.renew();
          const call = describe();
          const reply = call ? await this.send(call) : Response.json({ code: 'unauthorized' }, { status: 401 });
          if (reply.ok) return await reply.json();
          failed?.();
          if (reply.status === 401 && this.token && this.getToken && !hasRenewed) {
            await this.renew();
            hasRenewed = true;
            continue;
          }
          pause = 1000 * Number(reply.headers.get('Retry-After')) || 0;
          problem = { ...problem, ...(await reply.json().catch(() => ({}))), status: reply.status };
        } catch {
          failed?.();
        }
        if (!mayPass(problem) || attempt >= MAX_ATTEMPTS || pause > MAX_PAUSE_MS) throw problem;
        await sleep(Math.max(pause, THROTTLE_MS * 1.5 ** (attempt - 1)) * (1 + Math.random() / 4));
      }
    }

    /** Gathers the pairs of a whole page into one lookup for each relation. @param {Pair} pair */
    async load(pair) {
      const isFirst = !this.unloaded.size;
      this.unloaded.add(pair);
      if (!isFirst) return;
      if (document.readyState === 'loading') await new Promise((resolve) => addEventListener('DOMContentLoaded', resolve));
      await sleep(0);
      const all = [...this.unloaded];
      this.unloaded.clear();
      for (const relation of new Set(all.map((pair) => pair.relation))) {
        const pairs = all.filter((pair) => pair.relation === relation);
        while (pairs.length) this.lookUp(relation, pairs.splice(0, MAX_TARGETS));
      }
    }

    /** @param {string} relation @param {Pair[]} pairs */
    async lookUp(relation, pairs) {
      const versions = pairs.map((pair) => pair.version), targets = pairs.map((pair) => pair.target);
      try {
        const reply = await this.request(() => ['POST', `${encodeURIComponent(relation)}/lookup`, { actor: this.actor, targets }]);
        pairs.forEach((pair, index) => {
          // The answer to a write is newer.
          if (pair.version === versions[index]) pair.learn(!!reply.targets[index].linked, reply.targets[index].count);
        });
      } catch (error) {
        const problem = /** @type {Problem} */ (error);
        // One bad id must not blank the others.
        if (problem.code === 'invalid_id' && pairs[1]) [pairs.splice(pairs.length / 2), pairs].forEach((half) => this.lookUp(relation, half));
        else if (user === this && (this.actor || problem.status !== 401)) pairs[0].raise('load-error', problem);
      }
    }
  }

  /** What all buttons for one target share. */
  class Pair {
    /** @type {Set<EdgeButton>} */
    buttons = new Set();
    /** The count without the user. @type {number | undefined} */
    others;
    /** As the server last told it. @type {boolean | undefined} */
    linked;
    /** What the last request named, unless it failed. @type {boolean | undefined} */
    sent;
    wanted = false;
    isSaving = false;
    mustResend = false;
    sentAt = -Infinity;
    version = 0;

    /** @param {User} user @param {string} relation @param {string} target */
    constructor(user, relation, target) {
      this.user = user;
      this.relation = relation;
      this.target = target;
      user.load(this);
    }

    /** @param {boolean} linked @param {number} [count] */
    learn(linked, count) {
      this.linked = linked;
      this.others = count === undefined ? count : Math.max(0, count - +linked);
      this.show(this.isSaving ? this.wanted : linked);
    }

    /** @param {boolean} wanted */
    show(wanted) {
      this.wanted = wanted;
      this.buttons.forEach((button) => button.render());
    }

    /** @param {string} name @param {unknown} [more] */
    raise(name, more) {
      const detail = Object.assign({ relation: this.relation, target: this.target, linked: this.wanted }, more);
      ([...this.buttons][0] ?? document).dispatchEvent(new CustomEvent(`likestream-${name}`, { detail, bubbles: true, composed: true }));
    }

    /** @returns {Call | undefined} */
    write() {
      if (!this.user.actor) return;
      this.sent = this.wanted;
      this.sentAt = performance.now();
      const [relation, actor, target] = [this.relation, this.user.actor, this.target].map(encodeURIComponent);
      return [this.wanted ? 'PUT' : 'DELETE', `${relation}/actors/${actor}/targets/${target}`];
    }

    async save() {
      if (this.isSaving) return;
      this.isSaving = true;
      try {
        while (this.mustResend || this.linked !== this.wanted) {
          const early = this.sentAt + THROTTLE_MS - performance.now();
          if (early > 0) {
            await sleep(early);
            continue;
          }
          this.mustResend = false;
          const result = await this.user.request(() => this.write(), () => (this.sent = undefined));
          this.version++;
          this.learn(result.linked, result.target_count);
        }
        this.isSaving = false;
        this.raise('saved');
      } catch (problem) {
        this.isSaving = false;
        this.show(!!this.linked);
        // An attempt that had no answer may have been applied.
        this.user.load(this);
        this.raise('error', problem);
      }
    }

    /** The page may be gone in a moment. If it is not, `save` puts right any requests that crossed. */
    flush() {
      const call = this.isSaving && this.sent !== this.wanted && this.write();
      if (!call) return;
      this.mustResend = true;
      this.user.send(call).catch(() => {});
    }
  }

  const style = new CSSStyleSheet();
  style.replaceSync(`:host{display:inline-block;--on:var(--likestream-color,#d6336c)}:host([hidden]){display:none}
button{display:inline-flex;align-items:center;gap:.4em;min-height:2.25em;padding:0 .9em;font:inherit;color:inherit;background:none;
border:1px solid #8888;border-radius:2em;cursor:pointer;touch-action:manipulation;font-variant-numeric:tabular-nums}
button:hover{border-color:var(--on)}span:empty,.follow svg,.follow [part=count]{display:none}
svg{width:1.15em;fill:none;stroke:currentColor;stroke-width:2}:host([linked]) svg{fill:var(--on);stroke:var(--on)}
:host(:not([linked])) .follow{color:#fff;background:var(--on);border-color:var(--on)}`);

  class EdgeButton extends HTMLElement {
    static observedAttributes = ['target', 'relation', 'label', 'linked-label'];
    /** @type {Pair | undefined} */
    pair;
    #kind = this.localName.split('-')[0];
    #button = document.createElement('button');
    #label = document.createElement('span');
    #count = document.createElement('span');

    constructor() {
      super();
      const [icon, path] = ['svg', 'path'].map((name) => document.createElementNS('http://www.w3.org/2000/svg', name));
      icon.setAttribute('viewBox', '0 0 24 24');
      icon.ariaHidden = 'true';
      path.setAttribute('d', 'M12 21 3.6 12.6a5.4 5.4 0 0 1 8.4-6.8 5.4 5.4 0 0 1 8.4 6.8Z');
      icon.append(path);
      for (const [part, element] of Object.entries({ button: this.#button, icon, label: this.#label, count: this.#count })) element.part.add(part);
      this.#button.className = this.#kind;
      this.#button.append(icon, this.#label, this.#count);
      const root = this.attachShadow({ mode: 'open', delegatesFocus: true });
      root.adoptedStyleSheets = [style];
      root.append(this.#button);
      this.addEventListener('click', () => {
        this.pair?.show(!this.pair.wanted);
        this.pair?.save();
      });
    }

    connectedCallback() {
      buttons.add(this);
      this.bind();
    }

    disconnectedCallback() {
      buttons.delete(this);
      this.bind();
    }

    attributeChangedCallback() {
      this.bind();
    }

    bind() {
      const relation = this.getAttribute('relation') ?? this.#kind, target = this.getAttribute('target')?.trim();
      const key = `${relation}/${target}`, old = this.pair;
      old?.buttons.delete(this);
      this.pair = target && buttons.has(this) ? (user.pairs.get(key) ?? new Pair(user, relation, target)) : undefined;
      if (this.pair) user.pairs.set(key, this.pair);
      this.pair?.buttons.add(this);
      // Later, because the button may only be moving.
      if (old) sleep(0).then(() => old.buttons.size || old.isSaving || old.user.pairs.delete(`${old.relation}/${old.target}`));
      this.render();
    }

    render() {
      const { wanted = false, others } = this.pair ?? {}, isLike = this.#kind === 'like';
      const label = this.getAttribute(wanted ? 'linked-label' : 'label') ?? (isLike ? this.getAttribute('label') : wanted ? 'Unfollow' : 'Follow');
      const count = others === undefined ? '' : (others + +wanted).toLocaleString();
      this.toggleAttribute('linked', wanted);
      this.#label.textContent = label;
      this.#count.textContent = count;
      // A name that changes tells the state by itself.
      this.#button.ariaPressed = isLike && !this.hasAttribute('linked-label') ? `${wanted}` : null;
      this.#button.ariaLabel = isLike ? `${label ?? 'Like'} ${count}`.trim() : null;
    }
  }

  if (customElements.get('like-button')) return;
  const { token, tokenUrl, actor } = script.dataset;
  const getToken = tokenUrl && (async () => {
    const reply = await fetch(tokenUrl, { cache: 'no-store' });
    if (mayPass(reply)) throw reply;
    return reply.ok ? reply.text() : '';
  });
  let user = new User({ token, actor, getToken: getToken || undefined });
  const flush = () => user.pairs.forEach((pair) => pair.flush());
  addEventListener('pagehide', flush);
  document.addEventListener('visibilitychange', () => document.hidden && flush());
  // A click just before the page closes has no time to renew. Polled, since timers stop while a device sleeps.
  setInterval(() => user.getToken && user.renewAt < Date.now() && !document.hidden && user.renew().catch(() => {}), RENEW_AHEAD_MS / 3);
  window.likestream = { signIn, refresh: () => user.refresh() };
  for (const kind of ['like', 'follow']) customElements.define(`${kind}-button`, class extends EdgeButton {});
})();
