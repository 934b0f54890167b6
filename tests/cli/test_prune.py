import socket

import pytest

from tests.support.experiments import Trial
from tests.support.servers import Server, run_command

pytestmark = pytest.mark.slow


def test_the_admin_key_goes_to_the_local_server_and_never_to_a_proxy(tmp_path):
    settings = {"BANDIT_ADMIN_KEYS": "secret"}
    url = f"sqlite:///{tmp_path}/bandit.db"
    with Server(url, settings) as server, socket.create_server(("127.0.0.1", 0)) as proxy:
        server.http.headers["Authorization"] = "Bearer secret"
        experiment = Trial(server.http)
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        settings |= {"http_proxy": address, "HTTP_PROXY": address, "no_proxy": "", "NO_PROXY": ""}
        settings["BANDIT_DATABASE_URL"] = url
        for options in ([], ["--url", f"http://localhost:{server.port}", "--key", "secret"]):
            experiment.batch(3)
            pruned = run_command("prune", "--older-than", "0s", *options, **settings)
            assert "pruned 3 decisions" in pruned.stdout, pruned.stderr
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_an_absurd_age_is_refused_plainly(tmp_path):
    url = f"sqlite:///{tmp_path}/bandit.db"
    refused = run_command("prune", "--older-than", "999999999d", BANDIT_DATABASE_URL=url)
    assert refused.returncode == 1
    assert refused.stderr == "Error: --older-than 999999999d is too long. The most is 3650d.\n"
