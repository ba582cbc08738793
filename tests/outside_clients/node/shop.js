// What both scripts need: the account table, the sandbox's controls, and a callback receiver.
const { EventEmitter, on, once } = require('node:events');
const { readFileSync } = require('node:fs');
const http = require('node:http');

exports.run = async (story) => {
  const table = JSON.parse(readFileSync(0, 'utf8'));
  const control = async (name, body) => {
    const options = { method: 'POST', body: JSON.stringify(body) };
    const answer = await fetch(`${table.base_url}/_sandbox/${name}`, options);
    if (!answer.ok) throw new Error(await answer.text());
  };
  const inbox = new EventEmitter();
  const callbacks = on(inbox, 'callback');
  const server = http.createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray()).toString();
    response.end('success');
    inbox.emit('callback', { headers: request.headers, body });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  await story({
    table,
    control,
    notifyUrl: `http://127.0.0.1:${server.address().port}/notify`,
    nextCallback: async () => (await callbacks.next()).value[0],
  });
  process.exit(0);
};
