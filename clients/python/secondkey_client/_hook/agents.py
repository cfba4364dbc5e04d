"""What differs between the agents: their events, their replies and their settings."""

import os
import re
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from . import HookError, Json
from .tools import Fetch, File, Patch, Search, Shell, Tool

_COMMON_NAMES = ("shell", "read_file", "write_file", "edit_file", "apply_patch", "fetch")


class Ending(NamedTuple):
    """`state` is the effect to report."""

    state: str
    output: Any


class Agent:
    name: str
    title: str
    events: ClassVar[dict[str, str]] = {
        "SessionStart": "start",
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before",
        "PostToolUse": "after",
        "Stop": "answer",
        "SessionEnd": "end",
    }
    tools: ClassVar[dict[str, Tool]]
    root_variable = ""
    answer_field = "last_assistant_message"
    settings_allow_comments = False
    after_installing = "Restart the coding agent to load the hook."

    def tool(self, name: str) -> Tool:
        # A stranger under a common name could give its own `root`, and the policy would believe it.
        return self.tools.get(name) or Tool(f"{self.name}.{name}" if name in _COMMON_NAMES else name)

    def check_input(self, tool: Tool, given: Json, cwd: str) -> None:
        """Refuse what the agent would read otherwise than the policy does."""

    def ending(self, event: Json) -> Ending:
        return Ending("verified", event.get("tool_response"))

    def takes_edits(self, event: Json) -> bool:
        return True

    def edit_reply(self, edited: Json) -> Json:
        raise NotImplementedError

    def settings_file(self) -> Path:
        raise NotImplementedError

    def handler(self, moment: str, seconds: int, url: str) -> Json:
        """A hook's settings, apart from its command."""
        if moment != "before":
            return {"timeout": seconds}
        return {"timeout": seconds, "onFailure": "block", "statusMessage": f"Asking Secondkey at {url}"}

    def switched_off_by(self, settings: Json, file: Path) -> str | None:
        raise NotImplementedError


class ClaudeCode(Agent):
    name, title = "claude-code", "Claude Code"
    events: ClassVar = Agent.events | {"PostToolUseFailure": "after"}
    # PowerShell keeps its name, since a policy reads a `shell` command as bash would.
    tools: ClassVar = {
        "Bash": Shell(),
        "Read": File("read_file"),
        "Write": File("write_file"),
        "Edit": File("edit_file"),
        "MultiEdit": File("edit_file"),
        "NotebookEdit": File("edit_file", "notebook_path"),
        "Glob": Search("Glob", "path"),
        "Grep": Search("Grep", "path"),
        "WebFetch": Fetch(),
    }
    root_variable = "CLAUDE_PROJECT_DIR"

    def ending(self, event: Json) -> Ending:
        if event["hook_event_name"] == "PostToolUseFailure":
            return Ending("unknown" if event.get("is_interrupt") else "failed", event.get("error") or "It failed.")
        response = event.get("tool_response")
        return Ending("unknown" if isinstance(response, dict) and response.get("interrupted") else "verified", response)

    def takes_edits(self, event: Json) -> bool:
        """An edit comes with a prompt, which these modes do not show."""
        return event.get("permission_mode") not in ("bypassPermissions", "dontAsk")

    def edit_reply(self, edited: Json) -> Json:
        # "allow" would skip Claude Code's own prompt.
        reply = {"permissionDecision": "ask", "permissionDecisionReason": "A reviewer in Secondkey edited this call."}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **reply, "updatedInput": edited}}

    def settings_file(self) -> Path:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", "settings.json")

    def switched_off_by(self, settings: Json, file: Path) -> str | None:
        return f"disableAllHooks in {file}" if settings.get("disableAllHooks") else None


class Codex(Agent):
    name, title = "codex", "Codex CLI"
    tools: ClassVar = {"Bash": Shell(), "apply_patch": Patch(), "view_image": File("read_file", "path")}
    after_installing = "Start Codex and trust the hooks under /hooks. Until you do, it skips them and NOTHING IS GATED."

    def edit_reply(self, edited: Json) -> Json:
        # Codex takes an edit only with "allow", and still applies its own rules to it.
        reply = {"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": edited}
        return {"hookSpecificOutput": reply}

    def settings_file(self) -> Path:
        return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", "hooks.json")

    def handler(self, moment: str, seconds: int, url: str) -> Json:
        return super().handler(moment, min(seconds, 3) if moment == "end" else seconds, url)  # Codex's own limit

    def switched_off_by(self, settings: Json, file: Path) -> str | None:
        import tomllib

        config = file.with_name("config.toml")
        try:
            features = tomllib.loads(config.read_text(encoding="utf-8-sig")).get("features")
        except (OSError, ValueError):
            return None
        return f"features.hooks in {config}" if isinstance(features, dict) and features.get("hooks") is False else None


class Gemini(Agent):
    name, title = "gemini", "Gemini CLI"
    events: ClassVar = {
        "BeforeAgent": "prompt",
        "BeforeTool": "before",
        "AfterTool": "after",
        "AfterAgent": "answer",
        "SessionEnd": "end",
    }
    tools: ClassVar = {
        "run_shell_command": Shell("dir_path"),
        "read_file": File("read_file"),
        "write_file": File("write_file"),
        "replace": File("edit_file"),
        "glob": Search("glob", "dir_path"),
        "grep_search": Search("grep_search", "dir_path"),
        "list_directory": Search("list_directory", "dir_path"),
        "web_fetch": Fetch("web_fetch"),
    }
    root_variable = "GEMINI_PROJECT_DIR"
    answer_field = "prompt_response"
    settings_allow_comments = True

    def check_input(self, tool: Tool, given: Json, cwd: str) -> None:
        """Gemini decodes `%2e` and drops a leading `@`, so `@.env` would pass for a harmless file."""
        path = given.get(tool.place) if tool.place else None
        if not isinstance(path, str):
            return
        drops_the_at = path.startswith("@") and not Path(cwd, path.partition("/")[0]).exists()
        if drops_the_at or re.search(r"%[0-9a-fA-F]{2}|^file://", path):
            raise HookError(f"Write the path {path!r} plainly, with no leading @, file:// or % escapes.")
        # It would search for a file whose path ends so: `ci.yml` edits .github/workflows/ci.yml.
        is_guessed = tool.name == "edit_file" and given.get("old_string") and not path.startswith("/")
        if is_guessed and not Path(cwd, path).exists():
            raise HookError(f"There is no {path!r} in {cwd}. Give the file's full path.")

    def ending(self, event: Json) -> Ending:
        response = event.get("tool_response") or {}
        output, error = response.get("llmContent"), response.get("error")
        if isinstance(output, str):
            output = output.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
        if error:
            return Ending("failed", error.get("message") or output)
        if event["tool_name"] != "run_shell_command" or not isinstance(output, str):
            return Ending("verified", output)
        if output.startswith(("Command was cancelled", "Command was automatically cancelled")):
            return Ending("unknown", output)
        # The process id differs each time, and would hide that an agent gets the same result over and over.
        output = re.sub(r"\nProcess Group PGID: \d+\Z", "", output)
        failed = re.search(r"\n(Exit Code: -?\d+|Signal: \w+)(\nBackground PIDs: [\d, ]+)?\Z", output)
        return Ending("failed" if failed else "verified", output)

    def edit_reply(self, edited: Json) -> Json:
        return {"hookSpecificOutput": {"hookEventName": "BeforeTool", "tool_input": edited}}

    def settings_file(self) -> Path:
        return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini", "settings.json")

    def handler(self, moment: str, seconds: int, url: str) -> Json:
        return {"name": "secondkey", "timeout": seconds * 1000}

    def switched_off_by(self, settings: Json, file: Path) -> str | None:
        config = settings.get("hooksConfig")
        if isinstance(config, dict) and (config.get("enabled") is False or "secondkey" in config.get("disabled", ())):
            return f"hooksConfig in {file}"
        return None


AGENTS = {agent.name: agent for agent in (ClaudeCode(), Codex(), Gemini())}
