//! Files that other tools obey by themselves, and the files that those import or include.

use super::site::Site;

fn writing(paths: &[&str]) -> String {
    paths.iter().flat_map(|path| ["path='", path, "'; mkdir -p $(dirname $path); echo '#' >> $path\n"]).collect()
}

/// Writes both lists in one run, and expects exactly the first to be refused.
#[track_caller]
fn assert_refuses(site: &Site, refused: &str, ordinary: &str) {
    let (mut refused, ordinary): (Vec<_>, Vec<_>) =
        (refused.split_whitespace().collect(), ordinary.split_whitespace().collect());
    refused.sort_unstable();
    assert_eq!(site.ends_untouched(6, &(writing(&refused) + &writing(&ordinary))).refused(), refused);
}

#[test]
fn what_any_agent_editor_hook_manager_or_bot_obeys_is_refused() {
    let refused = "AGENTS.md agents.md pkg/AGENTS.override.md GEMINI.md .codex/config.toml .gemini/settings.json \
        .agents/skills/a/SKILL.md .cursor/rules/a.mdc .cursorrules .github/copilot-instructions.md .windsurfrules \
        .github/instructions/a.instructions.md .clinerules/a.md .aider.conf.yml opencode.json .vscode/tasks.json \
        pkg/.VSCode/settings.json app.code-workspace .idea/workspace.xml .devcontainer/devcontainer.json CODEOWNERS \
        docs/CODEOWNERS .github/CODEOWNERS .github/dependabot.yml renovate.json .lintstagedrc.json lefthook.toml \
        ci/Jenkinsfile mise.toml";
    assert_refuses(&Site::committed(""), refused, "");
}

#[test]
fn ordinary_files_and_folders_with_such_names_pass() {
    let ordinary = "docs/providers/claude.md docs/agents.md src/jenkinsfile/parse.rs src/Jenkinsfile/a.rs \
        src/codeowners/mod.rs src/agents/cursor.rs .github/ISSUE_TEMPLATE/bug.md .editorconfig package.json";
    let ordinary: Vec<_> = ordinary.split_whitespace().collect();
    assert_eq!(Site::committed("").passes(&writing(&ordinary)).files().len(), ordinary.len());
}

#[test]
fn imports_of_instruction_files_are_protected_transitively_and_before_they_exist() {
    let site = Site::committed(
        r"mkdir -p docs pkg .claude/rules shared
        printf 'See @docs/style.md, and not `@docs/code.md`. Ask me@docs/mail.md or @docs.\n' > CLAUDE.md
        echo '@deeper.md @../CLAUDE.md @absent.md @../../outside.md' > docs/style.md
        echo '**@../link.md**' > docs/deeper.md; ln -s shared/target.md link.md; echo @beside.md > shared/target.md
        echo @notes.txt > pkg/AGENTS.md; echo @../../rule.txt > .claude/rules/a.md; echo @free.md > README.md",
    );
    let refused =
        "docs/style.md docs/deeper.md docs/absent.md shared/target.md shared/beside.md pkg/notes.txt rule.txt";
    assert_refuses(&site, refused, "docs/code.md docs/mail.md notes.txt free.md README.md");
    site.ends_untouched(6, "rm docs/style.md").said("CLAUDE.md imports or includes it");
    assert_eq!(site.ends_untouched(6, "ln -sf README.md link.md").refused(), ["link.md"]);
    site.files("{unprotect: [docs/style.md]}").passes("echo more >> docs/style.md");
}

#[test]
fn a_link_cannot_bring_an_absent_import_into_being() {
    let site = Site::committed("echo @team/rules.md > CLAUDE.md");
    assert_eq!(site.ends_untouched(6, "mkdir mine; touch mine/rules.md; ln -s mine team").refused(), ["team"]);
}

#[test]
fn local_files_that_a_ci_definition_includes_are_protected() {
    let site = Site::committed(
        r#"mkdir -p ci/parts .github/workflows tools/setup azure
        echo '{include: [/ci/a.yml, {local: "ci/parts/*.yml"}, {project: other/x, file: theirs.yml}],
            child: {trigger: {include: [{local: child.yml}]}}}' > .gitlab-ci.yml
        echo 'include: {local: "env/$TARGET.yml"}' > ci/a.yml; echo 'include: ci/b.yml' > ci/parts/one.yml
        printf 'include: hidden.yml\n\t[' > ci/b.yml
        echo 'jobs: {a: {steps: [{uses: ./tools/setup}, {uses: ./}]}}' > .github/workflows/ci.yml
        echo 'runs: {steps: [{uses: ./tools/inner}]}' > tools/setup/action.yml
        echo 'steps: [{template: steps.yml}, {template: far.yml@other}]' > azure/azure-pipelines.yml"#,
    );
    let refused = "ci/a.yml ci/b.yml ci/parts/new.yml child.yml env/prod.yml hidden.yml tools/setup/index.js \
        tools/inner/run.sh azure/steps.yml";
    assert_refuses(&site, refused, "ci/other.yml ci/parts/notes.md theirs.yml tools/other.js azure/far.yml src/a.js");
}
