"""Runs the package's tests in Node.js, and then a page in Chromium, against one real server."""

import os
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.experiments import BERNOULLI, Trial
from tests.support.servers import Server, wait_until

PACKAGE = Path(__file__).parents[1]
ADMIN_KEY, CLIENT_KEY = "admin-key-for-tests", "client-key-for-tests"

# The timers are too slow to help, so the last reward arrives only if leaving the page sends it.
PAGE_SCRIPT = """async ([url, key, name]) => {
  const { Client } = await import("/dist/index.js");
  const client = new Client(url, { key });
  const remote = client.experiment(name);
  await remote.reward(await remote.decide(), { value: 1 });
  const local = client.experiment(name, { local: { pollMs: 50, uploadMs: 3_600_000 } });
  const decision = await local.decide({ subject: "访客" });
  await local.flush();
  await new Promise((resolve) => setTimeout(resolve, 500));
  while (local.localStatus().ageMs > 400) await new Promise((resolve) => setTimeout(resolve, 20));
  await local.reward(decision, { value: 1 });
}"""


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def check_in_browser(server, origin):
    trial = Trial(server.http, model=BERNOULLI, policy={"name": "thompson"})
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto(f"{origin}/dist/")
        page.evaluate(PAGE_SCRIPT, [server.url, CLIENT_KEY, trial.key])
        assert (trial.report()["round"], trial.total("observations")) == (2, 1)
        page.goto(f"{origin}/dist/local/")
        wait_until(lambda: trial.total("observations") == 2)
    print("The client works in Chromium, from another origin and with a client key.")


def main():
    files = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietFiles, directory=PACKAGE))
    threading.Thread(target=files.serve_forever, daemon=True).start()
    origin = f"http://127.0.0.1:{files.server_port}"
    settings = {
        "BANDIT_ADMIN_KEYS": ADMIN_KEY,
        "BANDIT_CLIENT_KEYS": CLIENT_KEY,
        "BANDIT_CORS_ORIGINS": origin,
    }
    with Server("sqlite:///bandit.db", env=settings) as server:
        server.http.headers["Authorization"] = f"Bearer {ADMIN_KEY}"
        env = os.environ | {"BANDIT_URL": server.url, "BANDIT_KEY": ADMIN_KEY}
        for command in (["npm", "test"], ["node", "build/openapi/example.js"]):
            if status := subprocess.call(command, cwd=PACKAGE, env=env):
                sys.exit(status)
        check_in_browser(server, origin)


if __name__ == "__main__":
    main()
