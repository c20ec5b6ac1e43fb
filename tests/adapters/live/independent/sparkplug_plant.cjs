// Usage: node sparkplug_plant.cjs PORT. The broker Aedes, which disconnects the user "reader" when it publishes, and an
// edge node of Eclipse Tahu that compresses its payloads. Each line of input makes the node send its birth.
const net = require("node:net");
const readline = require("node:readline");
const { Aedes } = require("aedes");
const { newClient } = require("sparkplug-client");

const port = Number(process.argv[2]);

function startNode() {
  const node = newClient({
    serverUrl: `tcp://127.0.0.1:${port}`, username: "edge", password: "", groupId: "plant", edgeNode: "edge", clientId: "edge",
  });
  const flow = (fields) => ({ timestamp: Date.now(), metrics: [{ alias: 7, type: "Double", value: 2.5, ...fields }] });
  function sendBirth() {
    const birth = flow({ name: "Flow Control/PV" });
    birth.metrics.push({ name: "Node Control/Rebirth", type: "Boolean", value: false });
    node.publishNodeBirth(birth, { compress: true, algorithm: "GZIP" });
  }
  node.on("ncmd", sendBirth);
  readline.createInterface({ input: process.stdin }).on("line", sendBirth).on("close", () => process.exit());
  node.on("birth", () => {
    sendBirth();
    setInterval(() => node.publishNodeData(flow({}), { compress: true }), 50);
    console.log("ready");
  });
}

Aedes.createBroker().then((broker) => {
  broker.authenticate = (client, username, _password, done) => {
    client.username = username;
    done(null, true);
  };
  broker.authorizePublish = (client, _packet, done) => done(client?.username === "reader" ? new Error("denied") : null);
  net.createServer(broker.handle).listen(port, "127.0.0.1", startNode);
});
