// A real OCI registry, whose storage outlasts its process.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { start, temporaryFolder } from "./processes.js";
import { modalgate } from "./proxy.js";

const LISTENING = /listening on ([\d.:]+)/;

export async function startRegistry() {
  const folder = temporaryFolder();
  const storage = { filesystem: { rootdirectory: join(folder, "storage") } };
  const serve = (addr) => {
    const config = join(folder, "config.yml");
    writeFileSync(config, JSON.stringify({ version: "0.1", storage, http: { addr } }));
    const isReady = (line) => LISTENING.test(line);
    return start("docker-registry", ["serve", config], { stream: "stderr", isReady });
  };
  let server = await serve("127.0.0.1:0");
  const [, host] = LISTENING.exec(server.line);
  const reference = `oci://${host}/team/triage:stable`;
  return {
    reference,
    stop: () => server.stop(),
    async resume() {
      server = await serve(host);
    },
    publish(component) {
      writeFileSync(join(folder, "triage.wasm"), component);
      return modalgate(["policy", "publish", "triage.wasm", reference], folder);
    },
  };
}
