// The page in headless Chromium, against real servers. The tests mostly wait, so several run at once.

import { describe } from "node:test";

import { keyTests } from "./keys.js";
import { outageTests } from "./outages.js";
import { pageTests } from "./pages.js";

describe("the dashboard", { concurrency: 4 }, () => {
  outageTests();
  keyTests();
  pageTests();
});
