// Where the bundler starts. Imports run in order, so the policy finds the globals in place.

import "./globals.js";

import { router } from "../../{{source}}";
import { finishBuild } from "./globals.js";

export * from "../../{{source}}";

finishBuild(router);
