// One tab of Chromium, driven over HTTP: POST /<method of Playwright's Page> with its arguments.
// GET /trouble lists dialogs, uncaught errors and breaches of a Content-Security-Policy.

import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { chromium } from 'playwright-core';

const PATIENCE_MS = 80000;

const browser = await chromium.launch({
  executablePath: process.env.TEST_CHROMIUM ?? fileURLToPath(new URL('../../.servers/bin/chromium', import.meta.url)),
  // Only this machine can be reached.
  args: ['--disable-gpu', '--no-proxy-server', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost'],
  timeout: PATIENCE_MS,
});
const context = await browser.newContext({ locale: 'en-US' });
context.setDefaultTimeout(PATIENCE_MS);
const page = await context.newPage();

const trouble = [];
page.on('pageerror', (error) => trouble.push(`uncaught: ${error}`));
page.on('console', (message) => /Content.Security.Policy|Trusted/.test(message.text()) && trouble.push(message.text()));
page.on('dialog', (dialog) => {
  trouble.push(`dialog: ${dialog.message()}`);
  dialog.dismiss();
});

createServer(async (request, response) => {
  response.setHeader('Connection', 'close');
  try {
    const result = request.method === 'GET' ? trouble : await page[request.url.slice(1)](...(await json(request)));
    response.end(JSON.stringify(result ?? null));
  } catch (error) {
    response.writeHead(500).end(`${error}\n${await page.innerText('body').catch(() => '')}`);
  }
}).listen(Number(process.argv[2]), '127.0.0.1');
