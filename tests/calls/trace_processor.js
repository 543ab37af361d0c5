// Runs the WebAssembly build of Perfetto's trace processor, as its viewer does in a web worker.
// The argument is the viewer's folder. Requests come on standard input, and replies go to its output.
const fs = require('fs'), path = require('path'), vm = require('vm');

const read = (name) => fs.readFileSync(path.join(process.argv[2], path.basename(name)));
const worker = {
  WorkerGlobalScope: class {},
  location: { href: 'http://localhost/' },
  XMLHttpRequest: class {
    open(_, name) { this.response = read(name); }
    send() {}
  },
  console: new console.Console(process.stderr),
  crypto: require('crypto').webcrypto,
  Uint8Array, TextDecoder, URL, performance, setTimeout,
};
worker.self = worker;
vm.runInNewContext(read('engine_bundle.js').toString(), worker);

// It is ready once the promises that it has made are kept.
setImmediate(() => {
  const port = { postMessage: (reply) => process.stdout.write(reply) };
  worker.onmessage({ data: port });
  port.onmessage({ data: fs.readFileSync(0) });
});
