// Prints the security schemes that the JavaScript SDK reads in a card, and the reply to a message.
// Usage: node js_peer.mjs URL TOKEN, in a folder that has the SDK.

import { createRequire } from "node:module";

const { ClientFactory } = createRequire(`${process.cwd()}/`)("@a2a-js/sdk/client");
const [url, token] = process.argv.slice(2);
const client = await new ClientFactory().createFromUrl(url);
const card = await client.getAgentCard();
const parts = [{ content: { $case: "text", value: "hi" } }];
const reply = await client.sendMessage(
  { message: { messageId: "m", role: 1, parts } },
  { serviceParameters: { Authorization: `Bearer ${token}` } },
);
console.log(JSON.stringify({ schemes: card.securitySchemes, reply }));
