//! What the policy gives the agent: `env.set` and `files.show`.

use crate::support::{Runner, bash_turns, no_match};

const SECRET: &str = "deploy-3c1f9a7e5b2d8046aa";

#[test]
fn env_set_reaches_a_command_and_claude_codes_bash_as_written() {
    let mut runner = Runner::new();
    runner.set("LANG", "C");
    runner.policy("env:\n  set: {NODE_ENV: test, V: 3.10, B: true, E: '', T: '$HOME a', LANG: C.UTF-8, JAVA_TOOL_OPTIONS: -Xmx1g}");
    let (echo, expected) = (
        "echo $NODE_ENV $V $B ${E-unset} $T $LANG $(grep -o -e '-Xmx[^=]*' <<<$JAVA_TOOL_OPTIONS)",
        "test 3.10 true $HOME a C.UTF-8 -Xmx1g -Djavax.net.ssl.trustStore",
    );
    assert_eq!(runner.sh(echo).ends("passed").stdout.trim(), expected);
    assert_eq!(runner.claude(bash_turns(&[echo])).ends("passed").tool_outputs(), [expected]);
}

#[test]
fn env_set_refuses_what_pass_refuses_and_a_secret() {
    let mut runner = Runner::new();
    runner.set("DEPLOY_TOKEN", SECRET);
    for (env, why) in [
        ("set: {ANTHROPIC_API_KEY: a}", "is the model key"),
        ("set: {GITHUB_TOKEN: a}", "is a CI token"),
        ("set: {https_proxy: a}", "is set by Cordon"),
        ("set: {PATH: a}", "is set by Cordon"),
        ("set: {LOGIN: a}", "is a rule's credential"),
        ("set: {A: a}, pass: [A]", "is in env.pass too"),
        ("set: {A: '${{ secrets.A }}'}", "does not expand"),
        (&format!("set: {{A={SECRET}}}"), "`NAME: value`"),
        (&format!("set: {{URL: 'https://me:{SECRET}@example.com'}}"), "holds the secret of DEPLOY_TOKEN"),
    ] {
        runner.policy(&format!("env: {{{env}}}\nnetwork: {{allow: [{{host: a.example.com, credential: LOGIN}}]}}"));
        assert!(!runner.sh("true").ends("invalid_input").says(why).everything().contains(SECRET));
    }
}

#[test]
fn files_show_brings_in_hidden_files_but_never_a_secret() {
    let mut runner = Runner::new();
    runner.set("DEPLOY_TOKEN", SECRET);
    runner.policy("files: {hide: ['*.pem'], show: [.env.test, .env.ci, .env.large, test.pem, .npmrc, '.git/**']}");
    runner.write(".gitignore", "node_modules\n");
    runner.commit();
    runner.git(&["config", "a.b", "private"]);
    for path in [".env.test", "web/.env.test", "test.pem", ".npmrc"] {
        runner.write(path, "_authToken=shown\n");
    }
    [".env", "other.pem"].iter().for_each(|path| runner.write(path, "private"));
    (0..1000).for_each(|number| runner.write(format!("node_modules/{number}"), ""));
    [".env.ci", "node_modules/a/b/.env.ci"].iter().for_each(|path| runner.write(path, format!("private {SECRET}")));
    runner.write(".env.large", format!("{} private {SECRET}", "#".repeat(1 << 20)));
    let outcome = runner.sh(&format!("{}; grep -rl =shown . | wc -l", no_match("-r private ."))).ends("passed");
    assert_eq!(outcome.stdout, "4\n");
    let hidden: Vec<_> = outcome.list("/hidden").iter().map(|note| note["path"].as_str().unwrap()).collect();
    assert_eq!(hidden, [".env", ".env.ci", ".env.large", "other.pem", "node_modules/a/b/.env.ci"]);
    assert!(outcome.file("summary.md").contains("which files.show never lets in"));
}
