"""What Compose itself makes of the file, and what the image's build asks for."""

import asyncio
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import uvicorn.middleware.proxy_headers
from httpx import ASGITransport, AsyncClient
from starlette.responses import PlainTextResponse

from daozhang.temporal.readiness import LEAST_SERVER
from tests.production.rig import receiving
from tests.setup.support import ROOT

ENV = "POSTGRES_PASSWORD=abc123\nDAOZHANG_USER=1234:1234\n"
OURS = ("init", "migrate", "api", "worker", "sandbox")


@pytest.fixture
def resolved(tmp_path):
    named = os.environ.get("DAOZHANG_TEST_COMPOSE")
    compose = [named] if named else ["docker", "compose"]
    if not shutil.which(compose[0]) or subprocess.run([*compose, "version"]).returncode:
        pytest.skip("install Docker Compose, or name conda-forge's in DAOZHANG_TEST_COMPOSE")
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)

    def services(env_file, **shell):
        if env_file:
            (tmp_path / ".env").write_text(env_file)
        done = subprocess.run(
            [*compose, "--profile", "setup", "--profile", "sandbox", "config", "--format", "json"],
            cwd=tmp_path,
            env={name: os.environ[name] for name in ("PATH", "HOME")} | shell,
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)["services"]

    return services


def test_what_env_holds_reaches_our_services_and_no_others(resolved):
    mirror = "https://mirror.example/simple"
    more = f"WECHAT_API_V3_KEY=k3y\nFORWARDED_ALLOW_IPS=10.1.2.3\nPIP_INDEX_URL={mirror}\n"

    for name, service in resolved(ENV + more).items():
        environment = service["environment"]
        assert (environment.get("WECHAT_API_V3_KEY") == "k3y") == (name in OURS)
        if name in OURS:
            assert environment["FORWARDED_ALLOW_IPS"] == "10.1.2.3"
            assert ":abc123@postgres" in environment["DAOZHANG_LEDGER_URL"]
            assert service["build"]["args"]["PIP_INDEX_URL"] == mirror


def test_metrics_are_published_on_loopback_and_no_env_file_is_needed(resolved):
    services = resolved(None, POSTGRES_PASSWORD="abc123", DAOZHANG_USER="1:1")

    for name, port in (("api", 9464), ("worker", 9465)):
        ports = [(p["host_ip"], p["published"], p["target"]) for p in services[name]["ports"]]
        assert ("127.0.0.1", str(port), port) in ports
    version = services["temporal"]["image"].partition(":")[2]
    assert tuple(map(int, version.split("."))) >= LEAST_SERVER


async def test_by_default_the_buyer_is_seen_through_a_proxy_on_the_host(resolved):
    async def app(scope, receive, send):
        await PlainTextResponse(scope["client"][0])(scope, receive, send)

    trusted = resolved(ENV)["api"]["environment"]["FORWARDED_ALLOW_IPS"]
    served = uvicorn.middleware.proxy_headers.ProxyHeadersMiddleware(app, trusted)
    for peer, buyer in (("172.18.0.1", "203.0.113.9"), ("198.51.100.1", "198.51.100.1")):
        async with AsyncClient(transport=ASGITransport(served, client=(peer, 1))) as client:
            answer = await client.get("http://api", headers={"X-Forwarded-For": "203.0.113.9"})
        assert answer.text == buyer


async def test_the_images_install_asks_the_mirror_that_it_is_given(tmp_path):
    build, final = (ROOT / "Dockerfile").read_text().split("\nFROM ")
    before, _, install = build.rpartition("RUN /opt/daozhang/bin/")
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)

    async with receiving() as mirror:
        given = {"PIP_INDEX_URL": f"{mirror.url}/simple", "PIP_TRUSTED_HOST": "127.0.0.1"}
        arguments = {name: given[name] for name in re.findall(r"^ARG (\w+)", before, re.MULTILINE)}
        assert arguments == given and "PIP_" not in final
        pip = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", *shlex.split(install)),
            cwd=tmp_path,
            env=arguments | {"PIP_CONFIG_FILE": os.devnull},
        )
        await pip.wait()

    assert "/simple/setuptools/" in [post.path for post in mirror.posts]
