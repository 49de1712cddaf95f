// A live chart of the last readings, with the latest as its headline.

import { element, number } from './page.js';

const WIDTH = 300;
const HEIGHT = 80;

/** @param {string} tag @param {Record<string, string>} attributes */
function shape(tag, attributes) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

export class Chart {
  /** @type {number[]} */
  #readings = [];
  #latest = element('strong', {}, '–');
  #peak = element('span', { class: 'quiet' });
  #area = shape('polygon', { class: 'area' });
  #line = shape('polyline', { class: 'line' });

  /**
   * @param {HTMLElement} parent
   * @param {{title: string, unit: string, readings: number, span: string}} options
   */
  constructor(parent, { title, unit, readings, span }) {
    this.unit = unit;
    this.capacity = readings;
    const plot = shape('svg', { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: 'none', 'aria-hidden': 'true' });
    plot.append(this.#area, this.#line);
    const headline = element('p', { class: 'headline' }, this.#latest, ' ', element('span', { class: 'quiet' }, unit));
    const footer = element('footer', {}, element('span', { class: 'quiet' }, span), this.#peak);
    parent.append(element('section', { class: 'card chart' }, element('h2', {}, title), headline, plot, footer));
  }

  /** @param {number} value */
  add(value) {
    this.#readings = [...this.#readings, value].slice(-this.capacity);
    const peak = Math.max(...this.#readings);
    const x = (/** @type {number} */ index) => WIDTH - ((this.#readings.length - 1 - index) * WIDTH) / (this.capacity - 1);
    const points = this.#readings.map((reading, index) => `${x(index)},${HEIGHT - 1 - (reading / (peak || 1)) * (HEIGHT - 4)}`);
    this.#line.setAttribute('points', points.join(' '));
    this.#area.setAttribute('points', `${x(0)},${HEIGHT} ${points.join(' ')} ${WIDTH},${HEIGHT}`);
    this.#latest.textContent = number(value);
    this.#peak.textContent = `peak ${number(peak)}`;
  }

  /** A figure that could not be read must not look current. */
  blank() {
    this.#latest.textContent = '–';
  }
}
