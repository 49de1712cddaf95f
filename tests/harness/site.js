// The application's side of a test: it serves what it is given, and signs tokens with Node's own crypto.
//   PUT /<file>   stores a file      DELETE /<file>   makes it answer 500      GET /hits/<file>   counts its readers
//   POST /sign    {header, claims, key}: the key is a secret, or for RS256 and ES256 a name
//   POST /public  {alg, key}: that key as a JWK

import { createHmac, generateKeyPairSync, sign } from 'node:crypto';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

const files = new Map([['/healthz', '']]);
const hits = new Map();
const pairs = new Map();

function pairOf(alg, name) {
  const kind = alg === 'RS256' ? ['rsa', { modulusLength: 2048 }] : ['ec', { namedCurve: 'P-256' }];
  if (!pairs.has(name)) pairs.set(name, generateKeyPairSync(...kind));
  return pairs.get(name);
}

function signature(alg, key, content) {
  if (alg === 'none') return '';
  if (alg === 'HS256') return createHmac('sha256', key).update(content).digest('base64url');
  return sign('sha256', Buffer.from(content), { key: pairOf(alg, key).privateKey, dsaEncoding: 'ieee-p1363' }).toString('base64url');
}

const actions = {
  '/sign'({ header, claims, key }) {
    const content = [header, claims].map((part) => Buffer.from(part).toString('base64url')).join('.');
    return `${content}.${signature(JSON.parse(header).alg, key, content)}`;
  },
  '/public': ({ alg, key }) => JSON.stringify({ ...pairOf(alg, key).publicKey.export({ format: 'jwk' }), kid: key, alg, use: 'sig' }),
};

async function answer(request) {
  const { method, url } = request;
  if (method === 'POST') return actions[url](JSON.parse(await text(request)));
  if (method === 'PUT') files.set(url, await text(request));
  if (method === 'DELETE') files.delete(url);
  if (method !== 'GET') return '';
  if (url.startsWith('/hits/')) return `${hits.get(url.slice('/hits'.length)) ?? 0}`;
  hits.set(url, (hits.get(url) ?? 0) + 1);
  return files.get(url);
}

createServer(async (request, response) => {
  const body = await answer(request);
  const type = request.url.endsWith('.html') ? 'text/html; charset=utf-8' : 'text/plain';
  response.writeHead(body === undefined ? 500 : 200, { 'Content-Type': type, Connection: 'close' }).end(body);
}).listen(Number(process.argv[2]), '127.0.0.1');
