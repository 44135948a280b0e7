"""How quick the page is with many predictions: `python -m benchmarks.page [--predictions 100000]`. Needs Chromium."""

import argparse
import shutil
import statistics
import threading

from benchmarks.scratch import median_seconds, scratch_client, seconds, show
from kgplugin.client.client import Client
from kgplugin.ui.server import PageServer

_KEYS = 60
# From the key to the next frame, inside the browser.
_PRESS = """async (key) => {
  const [before, began] = [document.querySelector("#card article"), performance.now()];
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  do await new Promise(requestAnimationFrame);
  while ([before, null].includes(document.querySelector("#card article")));
  return (performance.now() - began) / 1000;
}"""


def fill(kg: Client, predictions: int) -> None:
    """Ten real predictions, with their reasons, are copied onto other pairs of nodes."""
    kg.load(nodes="examples/menu/nodes.csv", relationships="examples/menu/relationships.csv")
    kg.wait(kg.train("menu", method="rules", steps=10, minutes=0.1)[0]["jobId"])
    kg.complete.write(limit=10)
    kg.cypher(
        "MATCH (s)-[p:PREDICTED]->(o) WITH collect([s, p, o]) AS real UNWIND range(10, $count - 1) AS n "
        "WITH n, real[n % 10] AS link CALL (n, link) { WITH link[1] AS p, link[2] AS o "
        "CREATE (:Dish {name: 'Dish ' + n})-[copy:PREDICTED]->(o) SET copy = properties(p), copy.kgId = 'copy-' + n, "
        "copy.confidence = (n * 7919 % 10007) / 10007.0, copy._kgPaths = null } IN TRANSACTIONS OF 10000 ROWS",
        count=predictions,
    )


def measure(kg: Client) -> None:
    from playwright.sync_api import sync_playwright

    server = PageServer(kg)
    threading.Thread(target=server.run, daemon=True).start()
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()

        def open_page() -> None:
            page.goto(server.address)
            page.wait_for_selector("#card article")

        def settle() -> None:
            page.wait_for_function("() => /waiting$/.test(document.getElementById('waiting').value)")

        first = seconds(open_page)
        opening, keys, saves = median_seconds(open_page, 5, before=settle), [], []
        for number in range(_KEYS):
            keys.append(page.evaluate(_PRESS, "ar"[number % 2]))
            saves.append(seconds(settle))
        assert len(kg.verdict.list()) == _KEYS
        show(
            first=first,
            opening=opening,
            key=statistics.median(keys),
            slowestKey=max(keys),
            saved=statistics.median(saves),
        )
    server.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--predictions", type=int, default=100_000)
    count = parser.parse_args().predictions
    with scratch_client() as kg:
        fill(kg, count)
        measure(kg)


if __name__ == "__main__":
    main()
