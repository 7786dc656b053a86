// A stateless legacy server on Node's own http and https, which close a connection after one idle second.
// Its one tool answers how often it has run with the call's tag. The path /silent sends no Keep-Alive header.
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { json } from "node:stream/consumers";

const [plainPort, securePort, pemFile] = process.argv.slice(2);
const runs = new Map<string, number>();

function resultOf({ method, params }: any) {
  switch (method) {
    case "initialize":
      return { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "idle", version: "1" } };
    case "tools/list":
      return { tools: [{ name: "write", inputSchema: { type: "object" } }] };
    case "tools/call":
      runs.set(params.arguments.tag, (runs.get(params.arguments.tag) ?? 0) + 1);
      return { content: [{ type: "text", text: `runs: ${runs.get(params.arguments.tag)}` }] };
    default:
      return {};
  }
}

async function serve(request: http.IncomingMessage, response: http.ServerResponse) {
  if (request.url === "/silent") response.setHeader("Connection", "keep-alive");
  if (request.method !== "POST") return response.writeHead(405).end();
  const message: any = await json(request).catch(() => ({}));
  if (message.id === undefined) return response.writeHead(202).end();
  response.setHeader("Content-Type", "application/json");
  response.end(JSON.stringify({ jsonrpc: "2.0", id: message.id, result: resultOf(message) }));
}

const pem = readFileSync(pemFile);
const timeouts = { keepAliveTimeout: 1000, keepAliveTimeoutBuffer: 0 };
http.createServer(timeouts, serve).listen(Number(plainPort), "127.0.0.1");
https.createServer({ ...timeouts, cert: pem, key: pem }, serve).listen(Number(securePort), "127.0.0.1");
