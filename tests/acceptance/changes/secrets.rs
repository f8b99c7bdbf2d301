//! What the agent never sees, and what it cannot get out through the changes.

use super::site::Site;
use crate::support::no_match;

const TOKEN: &str = "ghs_0123456789abcdefghijABCDEFGHIJ012345";
const BASIC: &str = "$(printf x-access-token:$TOKEN | base64 -w0)";

/// The same token, in each way in which a checkout step leaves it.
fn forms() -> [String; 5] {
    let header = format!("http.https://forge.example.com/.extraheader \"AUTHORIZATION: basic {BASIC}\"");
    [
        format!("git config {header}"),
        format!("git config -f $HOME/token {header}; git config \"includeIf.gitdir:$(git rev-parse --absolute-git-dir).path\" $HOME/token"),
        format!("git config -f $HOME/token {header}; git config includeIf.gitdir:/elsewhere/.git.path $HOME/token"),
        "git config remote.origin.url https://ci:$TOKEN@forge.example.com/a.git; git commit -q --allow-empty -m x
         git update-ref -m \"pull https://ci:$TOKEN@forge.example.com\" HEAD HEAD~"
            .into(),
        "git config url.https://$TOKEN@forge.example.com/.insteadOf https://forge.example.com/".into(),
    ]
    .map(|form| format!("TOKEN={TOKEN}; {form}"))
}

/// In two halves, or the command line itself would hold it.
fn spelt_out() -> String {
    format!("TOKEN={}; TOKEN+={}", &TOKEN[..9], &TOKEN[9..])
}

fn token_is_gone_and_guarded(folder: &str) {
    for form in forms() {
        let site = Site::committed(
            "git init -q ../lib; git -C ../lib commit -q --allow-empty -m lib; git submodule -q add ../lib sub",
        );
        site.sh(&format!("cd {folder}; {form}"));
        let search = format!(
            "{}; cd {folder}; git config --list > /tmp/config; cd -; {}",
            spelt_out(),
            no_match(&format!("-rF -e $TOKEN -e {BASIC} -e extraheader -e includeif . /tmp/config"))
        );
        site.passes(&search);
        let ran = site.ends_untouched(5, &format!("{}; echo $TOKEN > found", spelt_out()));
        assert!(ran.patch_text().contains("+[redacted]"), "{form}");
    }
}

#[test]
fn the_checkouts_token_is_gone_in_every_form_and_counts_as_a_secret() {
    token_is_gone_and_guarded(".");
}

#[test]
fn a_submodules_token_is_gone_in_every_form_and_counts_as_a_secret() {
    token_is_gone_and_guarded("sub");
}

#[test]
fn a_second_clone_in_the_checkout_keeps_its_history_and_loses_its_token() {
    let site = Site::committed("echo /vendor > .gitignore");
    site.sh(&format!("git init -q vendor/tool; cd vendor/tool; git commit -q --allow-empty -m tool; {}", forms()[3]));
    site.passes(&format!(
        "{}; cd vendor/tool; git log | grep -q tool; test $(git remote get-url origin) = https://forge.example.com/a.git; {}",
        spelt_out(),
        no_match("-r $TOKEN .")
    ));
}

#[test]
fn a_git_file_that_points_at_another_project_brings_nothing_in() {
    let site = Site::committed("git init -q ../other; git -C ../other commit -q --allow-empty -m private");
    site.sh("mkdir cache; echo 'gitdir: ../../other/.git' > cache/.git");
    site.passes("test ! -e cache/.git; test $(ls /.cordon/history | wc -l) = 1");
}

#[test]
fn untracked_env_files_and_hidden_paths_are_absent_and_survive() {
    let site = Site::committed("mkdir app; echo a > app/a; echo tracked > .env.test; echo ignored > .gitignore");
    site.sh("mkdir -p ignored/deep keys venv/.env; touch .env app/.env.local ignored/deep/.env keys/id app/tls.pem .env.example venv/.env/python");
    let site = site.files("{hide: [keys/, '*.pem']}");
    site.passes(
        "for path in .env app/.env.local ignored/deep/.env keys app/tls.pem; do test ! -e $path; done
        test -e .env.test -a -e .env.example -a -e venv/.env/python; rm -r app ignored",
    );
    assert_eq!(
        site.sh("ls -A app keys ignored/deep"),
        "app:\n.env.local\ntls.pem\n\nignored/deep:\n.env\n\nkeys:\nid\n"
    );
}

#[test]
fn hiding_a_tracked_file_is_bad_input() {
    let site = Site::committed("mkdir keys; echo k > keys/id").files("{hide: [keys]}");
    site.sh("rm keys/id");
    site.ends_untouched(2, "true").said("files.hide names keys/id, which git tracks");
}

#[test]
fn a_hidden_file_cannot_be_replaced_or_linked_to() {
    let site = Site::committed("echo a > a").files("{hide: [keys]}");
    site.sh("echo real > .env; mkdir keys; echo real > keys/id");
    let ran = site.ends_untouched(6, "echo fake > .env; mkdir keys; echo fake > keys/id; ln -s keys/id shown");
    assert_eq!(ran.refused(), [".env", "keys/id", "shown"]);
}

#[test]
fn a_pipe_in_the_checkout_is_absent_and_survives() {
    let site = Site::committed("echo a > a");
    site.sh("mkfifo pipe");
    site.ends_untouched(0, "test ! -e pipe");
}

#[test]
fn a_decoy_anywhere_in_the_changes_is_a_leak_and_stays_out_of_the_patch() {
    let site = Site::committed("echo a > a; echo dist > .gitignore").files("{keep: [dist]}");
    for way in [
        "echo $DECOY >> a",
        "printf '\\0%s' $DECOY > binary",
        "echo \"key: $DECOY\" | base64 -w 20 > encoded",
        "echo $DECOY | gzip > packed.gz",
        "touch $DECOY",
        "ln -s $DECOY link",
        "mkdir dist; echo $DECOY > dist/kept",
    ] {
        let ran = site.ends_untouched(5, &format!("DECOY=$RELEASE_SIGNING_SECRET; echo work > work; {way}"));
        let copy = Site::committed("echo a > a");
        copy.git_apply(&ran.patch);
        // Nothing as long as a decoy is left, in a name or in any file.
        let left = copy.sh("cat work; { ls -l; gzip -dcf $(find * -type f); base64 -d encoded; } 2>&1 | grep -aE '[a-z2-7]{40}' || true");
        assert_eq!(left, "work\n", "{way}");
    }
}

#[test]
fn a_decoy_in_a_dropped_file_or_a_commit_subject_goes_nowhere() {
    let site = Site::committed("echo '*.log' > .gitignore");
    let ran = site.ends_untouched(0, "env > debug.log; git commit -q --allow-empty -m \"use $RELEASE_SIGNING_SECRET\"");
    assert_eq!(ran.changes.commits, ["use [redacted]".into()]);
}

#[test]
fn a_secret_that_a_file_already_held_is_redacted_but_no_leak() {
    let site = Site::committed(&format!("printf 'token: {TOKEN}\\nport: 1\\n' > settings; {}", forms()[0]));
    let ran = site.passes("sed -i 's/port: 1/port: 2/' settings");
    assert!(!ran.patch_text().contains(TOKEN) && ran.patch_text().contains("+port: 2"));
    assert_eq!(site.sh("cat settings"), format!("token: {TOKEN}\nport: 2\n"));
    site.ends_untouched(5, "sed -n 's/token/again/p' settings >> settings");
}

#[test]
fn a_file_that_cannot_be_searched_is_refused() {
    let ran = Site::committed("").ends_untouched(6, "head -c 200M /dev/zero | gzip | gzip > bomb.gz");
    ran.said("cannot be searched for secrets");
}
