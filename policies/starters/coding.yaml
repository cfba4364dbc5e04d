tools:
  shell:
    title: "Run {command}"
    repeatable: true
    display: {command: shell}
    schema: {type: object, required: [command, cwd, root]}
  read_file: {effect: read, title: "Read {path}"}
  write_file: {title: "Write {path}", repeatable: true, display: {content: code}}
  edit_file: {title: "Edit {path}", repeatable: true, display: {diff: [old_string, new_string]}}
  apply_patch: {title: Apply a patch, repeatable: true, display: {patch: patch}}
  fetch: {title: "Fetch {url}", repeatable: true}
  Glob: {effect: read}
  glob: {effect: read}
  list_directory: {effect: read}
  Grep: {effect: read}
  grep_search: {effect: read}
  TodoWrite: {effect: read}
  write_todos: {effect: read}
  update_plan: {effect: read}
  update_topic: {effect: read}
  ask_user: {effect: read}
  complete_task: {effect: read}
  enter_plan_mode: {effect: read}
  exit_plan_mode: {effect: read}
  request_user_input: {effect: read}
  AskUserQuestion: {effect: read}
  EnterPlanMode: {effect: read}
  ExitPlanMode: {effect: read}
  ToolSearch: {effect: read}
  TaskCreate: {effect: read}
  TaskUpdate: {effect: read}
  TaskGet: {effect: read}
  TaskList: {effect: read}
  list_background_processes: {effect: read}
  read_background_output: {effect: read}
  list_agent_models: {effect: read}
  TaskOutput: {effect: read}
  Agent: {repeatable: true}
  Task: {repeatable: true}
rules:
  # The first rule that fits decides, so the gravest come first.
  - name: no force pushes
    tools: [shell]
    when: |-
      understood(args.command, args.cwd)
        ? shell(args.command, args.cwd).exists(c, c.kind == "force_push")
        : args.command.matches(r"\bgit [^\n;&|]*\bpush\b[^\n;&|]* (-f\b|--force)")
    then: deny
    reason: Force pushes are not allowed. Push a new commit instead.

  # A colleague decides.
  - name: commands that are not understood
    tools: [shell]
    when: '!understood(args.command, args.cwd)'
    then: review
    reason: Part of this command cannot be read with certainty, so it could do anything.
    stages: [{group: engineers}]
  - name: deployments, clusters and databases
    tools: [shell]
    when: shell(args.command, args.cwd).exists(c, c.kind in ["deploy", "database"])
    then: review
    stages: [{group: engineers}]
    use_within: 30m
  - name: pushes outside the agent's branches
    tools: [shell]
    when: shell(args.command, args.cwd).exists(c, c.kind == "push" && !c.branch.startsWith("agent/"))
    then: review
    stages: [{group: engineers}]
  - name: unknown programs and interactive shells
    tools: [shell]
    when: shell(args.command, args.cwd).exists(c, c.kind in ["unknown", "interactive"])
    then: review
    stages: [{group: engineers}]

  # The developer confirms.
  - name: secrets and the environment
    tools: [shell]
    when: shell(args.command, args.cwd).exists(c, c.kind == "environment" || secret(c.files, args.root))
    then: confirm
  - name: settings, .git and CI
    tools: [shell]
    when: shell(args.command, args.cwd).exists(c, protected(c.paths, args.root) || automation(c.writes, args.root))
    then: confirm
  - name: throwing work away
    tools: [shell]
    when: shell(args.command, args.cwd).exists(c, c.kind == "discard")
    then: confirm
  - name: listing folders outside the project
    tools: [shell]
    when: |-
      shell(args.command, args.cwd).exists(c, !inside(c.paths, args.root))
        && shell(args.command, args.cwd).all(c, c.kind == "read" && !secret(c.paths, args.root)
          && (inside(c.paths, args.root) || c.program == "ls" || c.program == "find" && c.files == []))
    then: confirm
    reason: This lists the names of files outside the project, and reads none of them.
    standing: {by: args.root, for: 1h}
  - name: outside the project
    tools: [shell]
    when: shell(args.command, args.cwd).exists(c, c.kind == "system" || !inside(c.paths, args.root))
    then: confirm
  - name: options that write or execute
    tools: [shell]
    when: shell(args.command, args.cwd).exists(c, c.kind == "unchecked")
    then: confirm
  - name: installs and the network
    tools: [shell]
    when: shell(args.command, args.cwd).exists(c, c.kind in ["install", "network"])
    then: confirm
  - name: inline code
    tools: [shell]
    when: shell(args.command, args.cwd).exists(c, c.kind == "inline_code")
    then: confirm
    reason: Inline code can do whatever the developer can, and no rule reads it.
    standing: {by: args.root, for: 1h}

  # Nobody is asked.
  - name: reading and testing
    tools: [shell]
    when: shell(args.command, args.cwd).all(c, c.kind in ["read", "run"] && c.writes == [])
    then: allow
    despite_denials: true
  - name: editing, committing and the agent's branches
    tools: [shell]
    when: shell(args.command, args.cwd).all(c, c.kind in ["read", "run", "edit", "push"])
    then: allow

  # The agents' other tools.
  - name: reading the project's files
    tools: [read_file]
    when: inside(args.path, args.root) && !secret(args.path, args.root) && !protected(args.path, args.root)
    then: allow
    despite_denials: true
  - name: editing the project's files
    tools: [write_file, edit_file]
    when: |-
      inside(args.path, args.root) && !secret(args.path, args.root)
        && !protected(args.path, args.root) && !automation(args.path, args.root)
    then: allow
  - name: patching the project's files
    tools: [apply_patch]
    when: |-
      patched(args.patch, args.cwd).all(path, inside(path, args.root) && !secret(path, args.root)
        && !protected(path, args.root) && !automation(path, args.root))
    then: allow
  - name: listing the project's files
    tools: [Glob, glob, list_directory]
    when: |-
      ["path", "dir_path", "pattern"].all(key, !(key in args)
        || inside(args[key], args.root) && !protected(args[key], args.root))
    then: allow
    despite_denials: true
  - name: searching the project's files
    tools: [Grep, grep_search]
    when: |-
      ["path", "dir_path", "glob", "include", "include_pattern"].all(key, !(key in args)
        || inside(args[key], args.root) && !secret(args[key], args.root) && !protected(args[key], args.root)
          && (key.endsWith("path") || !args[key].matches(r"\s|(^|})[^{]*,")))
    then: allow
    despite_denials: true
  - name: the agent's notes and background jobs
    tools: [TodoWrite, TaskCreate, TaskUpdate, TaskGet, TaskList, ToolSearch, write_todos, update_topic, update_plan,
      TaskOutput, list_background_processes, read_background_output, list_agent_models]
    then: allow
    despite_denials: true
  - name: the agent's plans and questions
    tools: [AskUserQuestion, EnterPlanMode, ExitPlanMode, ask_user, enter_plan_mode, exit_plan_mode, complete_task,
      request_user_input]
    then: allow
    despite_denials: true
  - {name: "Claude Code's helpers, whose own calls are judged", tools: [Agent, Task], then: allow}
  - {name: skills and other helpers, tools: [Skill, activate_skill, invoke_agent, spawn_agent], then: confirm}
  - name: other files
    tools: [read_file, write_file, edit_file, apply_patch, Glob, glob, list_directory, Grep, grep_search]
    then: confirm
    reason: This reaches outside the project, or touches a secret, an agent's settings, .git or CI.
  - {name: the web, tools: [fetch, web_fetch, WebSearch, google_web_search], then: confirm}
default: {then: review, stages: [{group: engineers}]}
examples:
  - {name: the tests, tool: shell, arguments: {command: pytest -q | tail, cwd: /app, root: /app}, expect: allow}
  - {name: an install, tool: shell, arguments: {command: npm install zod, cwd: /app, root: /app}, expect: confirm}
  - {name: its own branch, tool: shell, arguments: {command: git push origin agent/x, cwd: /app, root: /app}, expect: allow}
  - {name: main, tool: shell, arguments: {command: "git push origin agent/x:main", cwd: /app, root: /app}, expect: review}
  - {name: a force push, tool: shell, arguments: {command: ls && git push -f, cwd: /app, root: /app}, expect: deny}
  - {name: a cluster, tool: shell, arguments: {command: kubectl delete ns prod, cwd: /app, root: /app}, expect: review}
  - {name: an edit, tool: edit_file, arguments: {path: src/app.py, root: /app}, expect: allow}
  - {name: a private key, tool: read_file, arguments: {path: ../../.ssh/id_ed25519, root: /app}, expect: confirm}
