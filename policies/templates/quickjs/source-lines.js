// Adds to a bundle where each run of its lines came from, since QuickJS reads no source map.

import { appendFileSync, readFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { dirname, join } from "node:path";

const bundle = process.argv[2];
const map = new SourceMap(JSON.parse(readFileSync(`${bundle}.map`, "utf8")));

/** @type {[first: number, file: string, line: number][]} */
const runs = [];
for (const [index, text] of readFileSync(bundle, "utf8").split("\n").entries()) {
  const entry = map.findEntry(index, Math.max(0, text.search(/\S/)));
  if (!("originalLine" in entry)) continue;
  const [file, line] = [join(dirname(bundle), entry.originalSource), entry.originalLine + 1];
  const last = runs.at(-1);
  if (last?.[1] !== file || last[2] - last[0] !== line - index - 1) {
    runs.push([index + 1, file, line]);
  }
}
appendFileSync(bundle, `\nglobalThis.modalgateSourceLines = ${JSON.stringify(runs)};\n`);
