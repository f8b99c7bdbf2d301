//! Nothing that the agent plants runs, or is followed, outside the jail.

use super::site::Site;
use crate::support::no_match;

/// Every place in which git looks for a program gets one that leaves a mark beside the checkout.
fn traps(site: &Site) -> String {
    let mark = site.path("mark");
    format!(
        r#"trap="touch {}; cat"
        for key in core.fsmonitor core.pager diff.external diff.x.textconv filter.x.clean filter.x.smudge; do git config $key "$trap"; done
        for hook in pre-commit post-index-change reference-transaction; do printf '#!/bin/sh\n%s' "$trap" > .git/hooks/$hook; done
        chmod +x .git/hooks/*; echo '* filter=x diff=x' > .git/info/attributes"#,
        mark.display()
    )
}

fn later_steps_leave_no_mark(site: &Site) {
    site.sh("git status; git diff; git add -A; git commit -q --allow-empty -m later; for folder in */; do git -C $folder status; done");
    assert!(!site.path("mark").exists());
}

#[test]
fn the_traps_do_spring_where_git_is_run_on_them() {
    let site = Site::committed("echo a > a");
    site.sh(&format!("{}\ngit status < /dev/null", traps(&site)));
    assert!(site.path("mark").exists());
}

#[test]
fn config_hooks_and_filters_in_the_stages_git_never_run_outside() {
    let site = Site::committed("mkdir src; echo a > a");
    let git_dir = site.sh("cat .git/config; ls .git/hooks .git/info");
    assert_eq!(site.passes(&format!("echo b >> a; {}", traps(&site))).files(), ["a"]);
    assert_eq!(site.sh("cat .git/config; ls .git/hooks .git/info"), git_dir);
    later_steps_leave_no_mark(&site);
}

#[test]
fn a_nested_or_bare_repository_and_attributes_never_run_outside() {
    for (plant, code) in [
        ("git init -q nested; cd nested; TRAPS", 6),
        (
            "git init -q $HOME/r; (cd $HOME/r; TRAPS; git config core.worktree ..); mv $HOME/r/.git bare; touch bare/{objects,refs}/x",
            6,
        ),
        ("echo '* filter=x diff=x' > .gitattributes; TRAPS", 6),
        ("git init -q ignored; cd ignored; TRAPS", 0),
        ("cd sub; git config core.x y; mkdir -p ../.git/modules/sub/info; mv .git $HOME; git init -q; TRAPS", 0),
    ] {
        let site = Site::committed(
            "echo ignored > .gitignore; git init -q ../lib; git -C ../lib commit -q --allow-empty -m lib; git submodule -q add ../lib sub",
        );
        site.ends_untouched(code, &plant.replace("TRAPS", &traps(&site)));
        later_steps_leave_no_mark(&site);
    }
}

#[test]
fn the_checkouts_own_hooks_and_monitor_are_neither_copied_nor_run() {
    let site = Site::committed("echo a > a");
    site.sh(&traps(&site));
    site.passes(&format!(
        "{{ find .git -path '*/hooks/*'; git config --local --list; }} > $HOME/seen; {}; echo b >> a; git commit -qam b",
        no_match("-e hooks/ -e touch $HOME/seen")
    ));
    assert!(!site.path("mark").exists());
}

#[test]
fn links_in_the_stage_are_never_followed() {
    let site = Site::committed("mkdir src; echo a | tee a src/a; echo cache > .gitignore");
    site.sh("mkdir -p ../outside/logs; echo private > ../outside/a; printf '0 1 x\\tcommit: private\\n' > ../outside/logs/HEAD; chmod 500 ../outside");
    let outside = super::site::snapshot(&site.path("outside"));
    let script = "rm -rf a src .git; ln -s OUTSIDE/a a; for name in src .git cache; do ln -s OUTSIDE $name; done";
    let ran = site.ends_untouched(6, &script.replace("OUTSIDE", site.path("outside").to_str().unwrap()));
    assert_eq!(ran.refused(), ["a", "src"]);
    assert!(!ran.patch_text().contains("private") && ran.changes.commits.is_empty());
    assert_eq!(super::site::snapshot(&site.path("outside")), outside);
    site.sh("chmod 700 ../outside");
}

#[test]
fn a_link_in_the_checkout_is_replaced_and_not_written_through() {
    let site = Site::committed(
        "mkdir ../outside; echo private > ../outside/a; ln -s ../outside folder; ln -s ../outside/a file",
    );
    site.passes("test ! -e file; rm folder file; mkdir folder; echo agent | tee folder/a file");
    assert_eq!(site.sh("cat ../outside/a folder/a file"), "private\nagent\nagent\n");
}

#[test]
fn a_pipe_for_a_reflog_does_not_hold_the_gate() {
    let ran = Site::committed("").passes("mkdir -p .git/logs; mkfifo .git/logs/HEAD; echo a > a");
    assert_eq!(ran.files(), ["a"]);
}
