"""Installed outside the checkout, it serves its pages and does the main job."""

import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from contextlib import closing
from importlib.metadata import distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.packaging.job import do_the_main_job
from tests.support.fixtures import needs_program
from tests.support.servers import ROOT, Server


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pinned(name):
    lines = (ROOT / "requirements" / f"{name}.txt").read_text().splitlines()
    return {canonicalize_name(one.name): one for one in map(Requirement, lines)}


def built_wheel(folder):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the working tree as it stands, committed or not."""
    git = [needs_program("git"), "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for name in run(*git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for step in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "Everything"]):
        run(*git, *step, cwd=folder)
    return f"git+{folder.as_uri()}"


def link_only_the_servers_requirements(site_packages):
    """Borrowed from this environment and not downloaded again. An import of anything undeclared then fails."""
    here, wanted = Path(sysconfig.get_path("purelib")), pinned("server")
    for distribution in distributions(path=[str(here)]):
        if canonicalize_name(distribution.name) in wanted:
            for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
                if not (site_packages / top).exists():
                    (site_packages / top).symlink_to(here / top)


@pytest.mark.slow
@pytest.mark.once
@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_it_does_the_main_job_outside_the_checkout(source, tmp_path, monkeypatch, receiver):
    target = source(tmp_path / "source")
    environment = tmp_path / "environment"
    venv.create(environment, symlinks=True)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    run(*pip, "--ignore-installed", "--prefix", environment, target)
    site_packages = next(environment.glob("lib/*/site-packages"))
    assert not {"templates", "static", "tests", "benchmarks"} & {path.name for path in site_packages.iterdir()}
    link_only_the_servers_requirements(site_packages)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "executable", str(environment / "bin" / "python"))
    with closing(Server(tmp_path / "run", env={"PYTHONPATH": ""})) as server:
        assert "crashtest" in run(sys.executable, environment / "bin" / "secondkey", "--help", env=server.env)
        server.start()
        assert server.call("secondkey.__spec__.origin.__str__").startswith(str(site_packages))
        do_the_main_job(server.workspace(receiver=receiver), receiver, server.url)


def test_the_pins_meet_what_pyproject_asks_for():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    groups = {"server": project["project"]["dependencies"], **project["dependency-groups"]}
    for group, asked in groups.items():
        pins = pinned("server") | pinned(group)
        for requirement in map(Requirement, asked):
            pin = pins.get(canonicalize_name(requirement.name))
            assert pin, f"{requirement} is not pinned; run scripts/pin"
            assert not pin.url
            assert requirement.specifier.contains(next(iter(pin.specifier)).version), requirement
