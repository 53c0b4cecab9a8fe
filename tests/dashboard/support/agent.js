// The official SDK's echo agent.

import { inRepository, run, start } from "./processes.js";

/** Asked for once, since two runs of the script at once could both install it. */
let environment;

export async function startAgent(...inputModes) {
  environment ??= run(inRepository("scripts/python-env"));
  const modes = ["text/plain", ...inputModes].join();
  const { child, line, stop } = await start(
    `${(await environment).trim()}/bin/python`,
    [inRepository("tests/peers/agent_v1.py"), "--input-modes", modes],
    { stream: "stdout", isReady: () => true },
  );
  return { url: line, child, stop };
}
