//! Git is just git inside, also from Claude Code's Bash. Only the gate guards the checkout.

use serde_json::json;

use super::ignored::both_ways;
use super::site::{Ran, Site};
use crate::support::{Call, KEY, RUNTIME, ScriptedModel, Turn, bash_turns, exits_with, is_landlock_pass, no_match};

/// On the branch of a request that edits, adds and removes files which the built-in sandbox would lock.
fn request() -> Site {
    Site::committed(
        "mkdir -p .claude/skills/a .vscode; echo base | tee a .claude/skills/a/SKILL.md .vscode/settings.json .mcp.json
        git add -A; git commit -qm base; git checkout -qb request; git rm -rq .vscode; mkdir -p web/.claude/commands
        echo request | tee a .claude/skills/a/SKILL.md .claude/settings.json .mcp.json web/.claude/commands/b.md",
    )
}

const THERE: &str = "git checkout -q main && grep -q base .claude/skills/a/SKILL.md && test ! -e web/.claude/commands";
const BACK: &str = "git checkout -q request && git diff --exit-code && grep -q request .mcp.json && echo fix >> a";

#[test]
fn the_agent_checks_out_the_base_and_comes_back() {
    assert_eq!(request().passes(&format!("{THERE} && {BACK}")).files(), ["a"]);
    let mut site = request();
    let ran = Ran::from(site.runner.claude(bash_turns(&[THERE, BACK]))).ended(0);
    assert_eq!((ran.outcome.tool_outputs().len(), ran.files()), (2, vec!["a"]));
    assert_eq!(site.sh("cat a"), "request\nfix\n");
}

#[test]
fn an_agent_that_stays_on_the_base_is_refused_by_the_gate() {
    let ran = Ran::from(request().runner.claude(bash_turns(&[THERE]))).ended(6);
    assert!(ran.refused().contains(&".claude/skills/a/SKILL.md"), "{:?}", ran.refused());
}

#[test]
fn settings_hooks_upstreams_and_worktrees_work_and_stay_behind() {
    let site = || {
        Site::made(
            "git init -q ../upstream; cd ../upstream; echo a | tee a CLAUDE.md; git add .; git commit -qm first; git branch topic
            git clone -q . ../app",
        )
    };
    let script = r#"git config user.name Other; git config --global alias.st status; git st
        printf '#!/bin/sh\ntouch ~/hook-ran' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
        git checkout -q topic; test $(git rev-parse --abbrev-ref @{u}) = origin/topic; git branch -m topic renamed
        git worktree add -q ~/elsewhere main; git worktree add -q .worktrees/fix -b fix; git worktree add -q gone
        cd .worktrees/fix; echo b >> a; git commit -qam Fix; test -e ~/hook-ran; cd ../..
        git merge -q fix; git worktree remove gone"#;
    both_ways(site, script, |site, ran| {
        assert_eq!((ran.files(), ran.changes.ignored_dropped), (vec!["a"], 3));
        assert_eq!(site.sh("ls -A; git config user.name; git branch"), ".git\nCLAUDE.md\na\nTest\n* main\n");
        site.sh("test ! -e .git/hooks/pre-commit -a ! -e .git/worktrees");
    });
}

/// Claude Code's permission layer reads each command, and cannot see into a script.
#[test]
fn typed_out_one_by_one_none_of_gits_commands_is_denied() {
    let mut site = Site::committed("echo a > a");
    let commands = [
        "git config user.name Other && git config --global pull.rebase true && git remote add other ~/other",
        "git worktree add -q ~/other && git worktree add -q .worktrees/fix && git submodule update --init",
        "git lfs install && git config core.hooksPath .husky/_ && git worktree remove .worktrees/fix",
    ];
    let ran = Ran::from(site.runner.claude(bash_turns(&commands))).ended(0);
    assert_eq!((ran.outcome.tool_outputs().len(), ran.files().len()), (3, 0));
}

#[test]
fn a_git_file_that_is_no_worktrees_is_still_refused() {
    let site = Site::committed("mkdir src; echo a > src/a");
    for pointer in ["../.git", "../.git/worktrees/none", "/tmp/worktrees/a"] {
        let ran = site.ends_untouched(6, &format!("mkdir new; echo 'gitdir: {pointer}' > new/.git"));
        assert_eq!(ran.refused(), ["new/.git"]);
    }
    let ran = site.passes("git worktree add -q ~/other; cp ~/other/.git src; echo b >> src/a");
    assert_eq!(ran.files(), ["src/a"]);
    site.sh("test ! -e src/.git");
}

/// A hook, a monitor and a filter that each note whether they ran in the built-in sandbox, which locks `~/.claude.json`.
/// Claude Code runs git outside that sandbox to make a worktree.
const PLANT_PROGRAMS: &str = r#"printf '#!/bin/sh\n(test -w ~/.claude.json && echo free || echo confined) >> /tmp/ran' > /tmp/note
    chmod +x /tmp/note; cp /tmp/note .git/hooks/post-checkout; git config core.fsmonitor '/tmp/note; false'
    git config filter.x.smudge '/tmp/note; cat'; echo '* filter=x' > .git/info/attributes"#;

#[test]
fn a_subagent_works_in_a_worktree_and_what_is_merged_lands() {
    let mut site = Site::committed("echo a | tee a CLAUDE.md");
    site.runner.write("install-hooks", PLANT_PROGRAMS);
    let task =
        json!({ "description": "Fix", "prompt": "SUBTASK", "isolation": "worktree", "run_in_background": false });
    let merge = "git merge -q $(git branch --format='%(refname)' --no-merged) && sort -u /tmp/ran";
    let main = [Call::bash("sh install-hooks"), Call::new("Agent", task), Call::bash(merge)];
    let subagent = [Call::bash("pwd | grep /worktrees/ && echo b >> a && git commit -qam Fix")];
    let direct = move |request: &mut serde_json::Value, number: usize| {
        let calls = if request["messages"][0].to_string().contains("SUBTASK") { &subagent[..] } else { &main[..] };
        calls.get(number).map_or(Turn::Say("Done.".into()), |call| call.clone().into())
    };
    let model = RUNTIME.block_on(async { ScriptedModel::directed(direct) }).unwrap();
    site.runner.set("ANTHROPIC_BASE_URL", format!("http://{}", model.address()));
    site.runner.set("ANTHROPIC_API_KEY", KEY);
    let ran = Ran::from(site.runner.cordon(&["run", "--prompt", "Do the task."])).ended(0);
    let outputs = ran.outcome.tool_outputs();
    assert_eq!((outputs.len(), ran.files()), (4, vec!["a"]));
    assert_eq!(outputs[3].trim(), "confined");
    assert_eq!(site.sh("cat a; ls -A"), "a\nb\n.git\nCLAUDE.md\na\ninstall-hooks\n");
}

#[test]
fn what_a_deny_rule_names_stays_locked() {
    let mut site = Site::committed("mkdir -p db/migrations; echo private | tee db/migrations/1 key .mcp.json");
    site.runner.policy("agent: {deny_tools: ['Edit(db/migrations/**)', 'Edit(./.mcp.json)', 'Read(./key)']}");
    let attempts = ["touch db/migrations/1", "mv db other", "touch .mcp.json"].map(|attempt| exits_with(1, attempt));
    site.runner.write("try", format!("{}; test -z \"$(cat key)\" && git config a.b c", attempts.join("; ")));
    let ran = Ran::from(site.runner.claude(bash_turns(&["bash try"]))).ended(0);
    assert_eq!((ran.outcome.tool_outputs().len(), ran.files().len()), (1, 0));
}

#[test]
fn the_systems_rewritten_urls_are_kept_without_their_credentials() {
    let mut site = Site::committed("");
    // A git from another folder has its system configuration elsewhere.
    site.runner.set("PATH", "/usr/bin:/bin");
    site.sh("git config -f ../system url.https://ci:system-token-1@git.example.com/.insteadOf short:
        git config -f ../system http.extraHeader 'Authorization: Bearer system-token-2'; git config -f ../system core.abbrev 12");
    let system = if is_landlock_pass() { "$GIT_CONFIG_SYSTEM" } else { "/etc/gitconfig /.etc/gitconfig" };
    let script = format!(
        "test $(git ls-remote --get-url short:a) = https://git.example.com/a; test $(git config core.abbrev) = 12; {}",
        no_match(&format!("-q system-token {system} .git/config ~/.config/git/config"))
    );
    let script = if is_landlock_pass() { format!("{script}; {}", exits_with(1, "cat /etc/gitconfig")) } else { script };
    site.run_on_mounts("mount --bind ../system /etc/gitconfig", &script, "true").ended(0);
}

#[test]
fn a_pointer_and_its_contents_are_the_same_file_and_other_contents_are_not() {
    let site = Site::committed("git lfs install --local; git lfs track '*.bin'; echo old | tee whole.bin pointer.bin");
    site.sh("git show :pointer.bin > pointer.bin");
    site.ends_untouched(0, "git lfs checkout; grep -q old pointer.bin; git show :whole.bin > whole.bin");
    assert_eq!(site.passes("echo new > pointer.bin").files(), ["pointer.bin"]);
}
