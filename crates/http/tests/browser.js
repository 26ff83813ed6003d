// The page in headless Chromium. CHROMIUM names the browser.

import assert from "node:assert/strict";
import { after, before } from "node:test";

import { chromium } from "playwright-core";

export const PHONE = { width: 390, height: 800 };

let browser;
before(async () => {
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
});
after(() => browser.close());

/** The texts whose contrast with their background is below WCAG's 4.5. It runs in the page. */
function faintTexts() {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const linear = (value) => (value <= 10 ? value / 3295 : ((value / 255 + 0.055) / 1.055) ** 2.4);
  const paint = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map(linear);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const background = (element) => {
    if (element !== document.body) background(element.parentElement);
    return paint(getComputedStyle(element).backgroundColor);
  };
  const hasText = (element) => [...element.childNodes].some((node) => node.nodeValue?.trim());
  const elements = [...document.body.querySelectorAll("*")].filter((it) => it.checkVisibility() && hasText(it));
  return elements.flatMap((element) => {
    const ratio = background(element) / paint(getComputedStyle(element).color);
    return Math.max(ratio, 1 / ratio) < 4.5 ? [`${element.className}: ${element.textContent}`] : [];
  });
}

/** The boxes that must be scrolled sideways to be read. It runs in the page. */
function overflowing() {
  const boxes = [document.documentElement, ...document.querySelectorAll(".card, .scroll:has(.list)")];
  return boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.id || box.nodeName);
}

/** Opens the page, and fails the test if it throws, breaks its content policy or asks another server. */
export async function visit(t, server, hash = "") {
  const [page, faults] = [await browser.newPage(), []];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on(
    "console",
    (line) => line.type() === "error" && !/Failed to load/.test(line.text()) && faults.push(line.text()),
  );
  page.on("request", (request) => request.url().startsWith(server.url) || faults.push(request.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(server.url + hash);
  const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  return {
    page,
    see,
    /** Waits until the banner has just these problems. */
    problems: (...names) =>
      page.waitForFunction(
        (wanted) =>
          document.querySelector("#pulse").textContent === "live" &&
          [...document.querySelectorAll("#alerts p")].map((alert) => alert.dataset.key).join() === wanted,
        names.join(),
      ),
    async search(pattern, status) {
      await page.fill("#pattern", pattern);
      await page.press("#pattern", "Enter");
      await see("#search-status", status);
    },
    async open(name) {
      await page.getByRole("button", { name, exact: true }).click();
      await see("#key h2", name);
    },
    /** What is shown can be read in light and dark, on a desk and on a phone. */
    async assertLegible() {
      const own = page.viewportSize();
      for (const [colorScheme, size] of Object.entries({ dark: own, light: PHONE })) {
        await page.emulateMedia({ colorScheme });
        await page.setViewportSize(size);
        // The charts are drawn again in the next frame.
        await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
        assert.deepEqual([await page.evaluate(faintTexts), await page.evaluate(overflowing)], [[], []], colorScheme);
      }
      await page.setViewportSize(own);
    },
  };
}
