// A PostgreSQL server of the test's own, on a socket in its own folder.

import { chownSync, existsSync, readdirSync } from "node:fs";
import { onEnd, run, temporaryFolder } from "./processes.js";

const NOBODY = 65534;
const VERSIONS = "/usr/lib/postgresql";

export async function startPostgres() {
  const folder = temporaryFolder();
  // PostgreSQL will not run as root.
  const owner = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (owner.uid) chownSync(folder, NOBODY, NOBODY);
  const newest = Math.max(...readdirSync(VERSIONS).map(Number));
  const options = { cwd: folder, env: { ...process.env, PGDATA: "data" }, ...owner };
  const tool = (name, ...args) => run(`${VERSIONS}/${newest}/bin/${name}`, args, options);

  await tool("initdb", "--no-sync", "--username=test", "--encoding=UTF8", "--locale=C");
  const start = () => tool("pg_ctl", "start", "--log=log", "-o", `-h '' -k ${folder}`);
  const stop = () => tool("pg_ctl", "stop", "--mode=immediate");
  await start();
  onEnd(() => existsSync(`${folder}/data/postmaster.pid`) && stop());
  const url = `postgres://test@localhost/postgres?host=${folder}`;
  const setReadOnly = async (isOn) => {
    const change = `ALTER SYSTEM SET default_transaction_read_only = ${isOn}`;
    await tool("psql", "--no-psqlrc", "--command", change, url);
    await tool("pg_ctl", "reload");
  };
  return { url, setReadOnly, start, stop };
}
