// Usage: node opcua_server.cjs PORT FOLDER. Each line of input starts the server anew, with that order of namespaces.
// Every namespace has 60 tags and a Slow one, which read 1 in urn:line1 and 2 in urn:line2.
const readline = require("node:readline");
const { DataType, OPCUACertificateManager, OPCUAServer } = require("node-opcua");

const [port, folder] = process.argv.slice(2);

async function start(uris) {
  const server = new OPCUAServer({
    host: "127.0.0.1",
    hostname: "127.0.0.1",
    port: Number(port),
    serverCertificateManager: new OPCUACertificateManager({
      rootFolder: `${folder}/pki`,
      automaticallyAcceptUnknownCertificate: false,
    }),
    userCertificateManager: new OPCUACertificateManager({ rootFolder: `${folder}/users` }),
    serverCapabilities: {
      operationLimits: { maxMonitoredItemsPerCall: 50, maxNodesPerRead: 20, maxNodesPerTranslateBrowsePathsToNodeIds: 10 },
    },
  });
  await server.initialize();
  const space = server.engine.addressSpace;
  for (const uri of uris) {
    const namespace = space.registerNamespace(uri);
    const line = namespace.addObject({ organizedBy: space.rootFolder.objects, browseName: uri.slice(4), nodeId: "s=Line" });
    for (const name of ["Slow", ...Array.from({ length: 60 }, (_, number) => `Tag${number}`)]) {
      const minimumSamplingInterval = name === "Slow" ? 1000 : 0;
      const tag = namespace.addVariable({
        componentOf: line, browseName: name, nodeId: `s=${name}`, dataType: "Double", minimumSamplingInterval,
      });
      tag.setValueFromSource({ dataType: DataType.Double, value: Number(uri.at(-1)) });
    }
  }
  await server.start();
  return server;
}

(async () => {
  let server;
  for await (const line of readline.createInterface({ input: process.stdin })) {
    await server?.shutdown(0);
    server = await start(line.split(" "));
    console.log("ready");
  }
  process.exit();
})();
