"""From a job to a first reward, by running the code that the page shows."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import Experiment, button, fill, program, refresh, sign_in, unfold
from tests.support.servers import environment

pytestmark = pytest.mark.slow

CLIENTS = Path(__file__).parents[2] / "clients"
ARMS = 'it\'s "$HOME"\nback\\slash\nканал 六\n`x`'
# For each job: the family, policy and window that it picks, and the plays of a decision.
JOBS = {
    "Clicks": ("bernoulli", "thompson", 600, 1),
    "An A/B test": ("bernoulli", "fixed", 86_400, 1),
    "Revenue": ("amount", "thompson", 86_400, 1),
    "A ranked list": ("bernoulli", "thompson", 600, 3),
    "Routing": ("amount", "load_aware", 10, 1),
    "Personalising": ("bernoulli", "contextual", 600, 1),
    "A budget": ("gaussian", "contextual", None, 1),
    "Streaky channels": ("markov", "restless", None, 1),
}


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """The TypeScript client, built. A file inside a package imports it by its name."""
    folder = tmp_path_factory.mktemp("typescript") / "client"
    shutil.copytree(CLIENTS / "typescript", folder, ignore=shutil.ignore_patterns("node_modules"))
    subprocess.run([program("npm"), "ci", "--no-audit", "--no-fund"], cwd=folder, check=True)
    return folder


def run(*command, folder):
    env = environment(BANDIT_KEY="client-key", PYTHONPATH=str(CLIENTS / "python" / "src"))
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "urn:markov-bandit:problem" not in done.stdout


def code(page, language):
    page.get_by_role("radio", name=language).check()
    return page.locator("#code").text_content()


def create(page, server, job, key):
    page.goto(server.url)
    button(page, "New experiment").click()
    page.get_by_role("radio", name=job).check()
    form = page.get_by_role("dialog")
    fill(form, key=key, arms=ARMS)
    if job == "Streaky channels":
        fill(form, states='bad = 0\nit\'s "good" \\(1) = 1')
    if job == "A budget":
        fill(form, budget="0.02")
    if job == "An A/B test":
        unfold(page, "Control, metrics and guardrails")
        button(form, "Add a metric").click()
        fill(form, metricName="it's slow", metricGuardrail="10%", segments="sign-up month")
    button(form, "Create experiment").click()
    expect(page.locator("#steps")).to_contain_text("Waiting for the first decision")


def test_each_job_leads_to_code_that_works(page, keyed, package):
    program("jq")
    page.goto(keyed.url)
    sign_in(page, "admin-key")
    expect(button(page, "New experiment")).to_be_visible()
    experiments = [Experiment(keyed) for _ in JOBS]
    key = {"name": "pages", "role": "public", "experiments": [each.key for each in experiments]}
    public_key, scripts = keyed.http.post("/v1/keys", json=key).json()["secret"], []
    for experiment, (job, picked) in zip(experiments, JOBS.items(), strict=True):
        create(page, keyed, job, experiment.key)
        stored = experiment.call("GET")
        window = stored["reward_window"] and stored["reward_window"]["seconds"]
        assert (
            stored["model"]["family"],
            stored["policy"]["name"],
            window,
            stored["plays"],
        ) == picked

        run("sh", "-ec", code(page, "curl"), folder=package)
        refresh(page)
        # Also where the reward waits in an open window, and nothing is learned yet.
        expect(page.locator("#decided")).to_have_class("done")
        expect(page.locator("#rewarded")).to_contain_text("has arrived")
        scripts.append(code(page, "Python"))
        (package / f"{experiment.key}.ts").write_text(code(page, "TypeScript"))
        in_page = code(page, "Web page").replace("YOUR_PUBLIC_KEY", public_key)
        (package / f"{experiment.key}-page.ts").write_text(in_page)

    run(sys.executable, "-c", "\n".join(scripts), folder=package)
    modules = [each.key + kind for each in experiments for kind in ("", "-page")]
    sources = [f"{name}.ts" for name in modules]
    options = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"]
    run("node_modules/.bin/tsc", *options, *sources, folder=package)
    imports = "".join(f'await import("./{name}.js");' for name in modules)
    run("node", "--input-type=module", "-e", imports, folder=package)
    for experiment in experiments:
        log = experiment.call("GET", "/decisions")["items"]
        if experiment.call("GET")["unit"] == "subject":
            assert len(log) == 1  # All four are one visitor, with one order.
        else:
            assert [len(each["rewards"]) for each in log] == [len(log[0]["arms"])] * 4
