// Callbacks, spread and bound calls, JSON and a regular expression: V8's builtins beside its JIT's code.
function price(item) { return item.count * 3; }
function sum(...parts) { return parts.reduce((a, b) => a + b, 0); }
const withFee = sum.bind(null, 7);

function handle(id) {
    const order = JSON.parse(JSON.stringify({id, items: [{count: id % 5}, {count: 2}]}));
    const prices = order.items.map(price).sort((a, b) => a - b);
    return withFee(...prices) + Reflect.apply(price, null, [order.items[0], id]) + /(\d)+5/.test(`${id}x`);
}

for (let id = 0; ; id++) {
    handle(id);
    if (id === 50000) require('fs').writeSync(1, 'ready\n');
}
