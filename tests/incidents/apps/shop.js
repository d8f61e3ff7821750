// Usage: shop.js PORT. An HTTP server with handlers that hold up its event loop.
const {spawnSync} = require('child_process');
const {pbkdf2Sync} = require('crypto');
const http = require('http');

const handlers = {
  browse() {},
  hashPassword(rounds) {
    pbkdf2Sync('password', 'salt', rounds, 64, 'sha512');
  },
  exportOrders(count) {
    const orders = Array.from({length: 1000}, (_, id) => ({id, item: `item ${id}`}));
    for (let i = 0; i < count; i++) JSON.parse(JSON.stringify(orders));
  },
  makeThumbnail(seconds) {
    return spawnSync('./thumbnailer', [String(seconds)]).pid;
  },
};

http.createServer((request, reply) => {
  const [, name, amount] = request.url.split('/');
  reply.end(String(handlers[name](Number(amount)) ?? 'ok'));
}).listen(Number(process.argv[2]), '127.0.0.1');
