"""Each client, built into a package here and installed into an empty project."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.fixtures import needs_program
from tests.support.servers import ROOT

CLIENTS = ROOT / "clients"
DOTNET_QUIET = {
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_NOLOGO": "1",
    "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1",
}
PROJECT = """<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup>
    <OutputType>Exe</OutputType><TargetFramework>net10.0</TargetFramework><UseAppHost>false</UseAppHost>
    <Nullable>enable</Nullable><ImplicitUsings>enable</ImplicitUsings>
  </PropertyGroup>
  <ItemGroup><PackageReference Include="Secondkey.Client" Version="*" /></ItemGroup>
</Project>"""


def run(*command, cwd, env=None):
    done = subprocess.run(
        command, cwd=cwd, env={**os.environ, **(env or {})}, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class NodeProject:
    def __init__(self, folder):
        self.node, self.folder = needs_program("node"), folder
        source = CLIENTS / "typescript"
        self.tools = source / "node_modules"
        if not self.tools.is_dir():
            pytest.skip("the TypeScript client's tools are not installed (run `npm ci` in clients/typescript)")
        npm = needs_program("npm")
        run(npm, "pack", "--silent", "--pack-destination", folder, cwd=source)
        (folder / "package.json").write_text('{"type": "module"}')
        quietly = ("--silent", "--no-audit", "--no-fund", "--prefer-offline")
        run(npm, "install", *quietly, *folder.glob("*.tgz"), cwd=folder)
        for name in ("@openai", "@types", "zod"):  # the versions that the lock file pins
            (folder / "node_modules" / name).symlink_to(self.tools / name)
        shutil.copytree(CLIENTS / "conformance" / "typescript", folder, dirs_exist_ok=True)

    def command(self, name, source=None):
        if source:
            (self.folder / name).write_text(source)
        if name.endswith(".ts"):
            options = ("--strict", "--module", "nodenext", "--target", "es2022", "--types", "node", "--skipLibCheck")
            run(self.tools / ".bin" / "tsc", *options, name, cwd=self.folder)
        return [self.node, (self.folder / name).with_suffix(".js")]


class DotnetProjects:
    def __init__(self, folder):
        self.dotnet, self.folder = Path(needs_program("dotnet")).resolve(), folder
        self.env = {**DOTNET_QUIET, "NUGET_PACKAGES": str(folder / "cache")}
        shutil.copytree(CLIENTS / "dotnet", folder / "client", ignore=shutil.ignore_patterns("bin", "obj"))
        shutil.copy(CLIENTS / "dotnet" / "nuget.config", folder)
        self._dotnet("pack", "client/src", "--output", "packages")

    def command(self, name, source):
        (self.folder / name).mkdir()
        (self.folder / name / f"{name}.csproj").write_text(PROJECT)
        (self.folder / name / "Program.cs").write_text(source)
        self._dotnet("build", name, "--source", self.folder / "packages", "--output", f"{name}/out")
        return [self.dotnet, self.folder / name / "out" / f"{name}.dll"]

    def _dotnet(self, *arguments):
        run(self.dotnet, *arguments, "--disable-build-servers", cwd=self.folder, env=self.env)
