// node drop_files.mjs CHROMIUM URL, with a JSON list of files and their tiles on the standard
// input. Drops each on the page, saves its labels beside it, and prints what the page shows.
import { readFileSync } from "node:fs";
import { chromium } from "playwright-core";

const [executablePath, url] = process.argv.slice(2);
// No name resolves, so the page can't depend on another host.
const args = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
const browser = await chromium.launch({ executablePath, args });
const page = await browser.newPage({ locale: "en-US" });
page.setDefaultTimeout(180_000); // CI shares its cores with the other tests.
await page.goto(url);
const devtools = await page.context().newCDPSession(page);

function shown() {
  const canvas = document.querySelector("canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const colors = new Set();
  for (let n = 0; n < data.length; n += 4) {
    if (data[n + 3]) colors.add(`rgb(${data.subarray(n, n + 3).join(", ")})`);
  }
  const items = [...document.querySelectorAll("#legend li")];
  return {
    message: document.querySelector("#message").textContent,
    legend: Object.fromEntries(items.map((item) => [item.textContent, item.style.borderColor])),
    colors: [...colors],
  };
}

const results = [];
for (const { file, size, margin } of JSON.parse(readFileSync(0, "utf8"))) {
  await page.fill("#size", `${size}`);
  await page.fill("#margin", `${margin}`);
  const data = { items: [], files: [file], dragOperationsMask: 1 };
  for (const type of ["dragEnter", "dragOver", "drop"]) {
    await devtools.send("Input.dispatchDragEvent", { type, x: 600, y: 300, data });
  }
  // The message about the file before this one doesn't count.
  const about = page.locator(".done, .error", { hasText: `${file.split("/").pop()}:` });
  await about.or(page.locator(".broken")).waitFor();
  results.push(await page.evaluate(shown));
  if (await page.isVisible("#save")) {
    const [download] = await Promise.all([page.waitForEvent("download"), page.click("#save")]);
    await download.saveAs(`${file}.labels`);
  }
}
await browser.close();
console.log(JSON.stringify(results));
