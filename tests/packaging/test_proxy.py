"""Behind a real nginx under a sub-path, with the configuration that deploy/nginx.conf ships."""

import re
from contextlib import contextmanager

import httpx
import pytest

from secondkey.crashtest.rig.processes import Process, accepts_connections, free_port
from tests.packaging.job import do_the_main_job
from tests.support.fixtures import needs_program
from tests.support.servers import ROOT

PREFIX = "/tools/approvals"
_AROUND = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path a; proxy_temp_path b; fastcgi_temp_path c; uwsgi_temp_path d; scgi_temp_path e;
    server {{ listen 127.0.0.1:{port}; {location} }}
}}
"""


@contextmanager
def nginx(folder, port, upstream):
    location = (ROOT / "deploy" / "nginx.conf").read_text().replace("http://127.0.0.1:8000/", upstream)
    (folder / "nginx.conf").write_text(_AROUND.format(port=port, location=location))
    process = Process([needs_program("nginx"), "-p", folder, "-e", "stderr", "-c", "nginx.conf"], folder / "nginx.log")
    process.start()
    try:
        process.wait_until(lambda: accepts_connections(port))
        yield
    finally:
        process.kill()


@pytest.mark.once
@pytest.mark.parametrize("slash", ["/", ""], ids=["proxy strips the prefix", "proxy keeps the prefix"])
def test_every_link_carries_the_prefix_once_and_approving_works(start_server, smtp, receiver, tmp_path, slash):
    port = free_port()
    public = f"http://127.0.0.1:{port}{PREFIX}"
    env = {"SECONDKEY_URL": public + slash, "SECONDKEY_TRUSTED_PROXIES": "1", "EMAIL_URL": smtp.url}
    server = start_server(env=env)
    with nginx(tmp_path, port, server.url + slash):
        server.url = public
        workspace = server.workspace(receiver=receiver)
        waiting = workspace.propose()
        assert waiting["url"] in smtp.wait_for("ana@example.com", waiting["id"]).links
        do_the_main_job(workspace, receiver, public)

        sign_in = httpx.get(waiting["url"], follow_redirects=True, timeout=60)
        assert sign_in.url.path == f"{PREFIX}/accounts/login/"
        assert sign_in.url.params["next"] == f"{PREFIX}/approvals/{waiting['id']}"
        paths = re.findall(r'(?:href|src|action)="(/[^"?]*)', sign_in.text)
        assert paths
        assert [path for path in paths if not path.startswith(f"{PREFIX}/") or path.count(PREFIX) > 1] == []

        following = workspace.agent().get("/approvals?limit=1").json()["next"]
        assert workspace.agent().get(following).json()["results"][0]["id"] == waiting["id"]
        assert workspace.agent().get(f"/approvals/{waiting['id']}?wait=1").json()["status"] == "pending"
        assert [httpx.get(f"{public}/{probe}", timeout=60).status_code for probe in ("healthz", "readyz")] == [200, 200]
