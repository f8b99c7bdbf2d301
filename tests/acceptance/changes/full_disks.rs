//! One small disk holds the report and the scratch or the checkout. Every file gives the same verdict.

use super::site::{Ran, Site};

/// Puts the report on a disk of this size, with what `on_it` moves there, and runs `check` afterwards.
fn on_one_disk(site: &Site, size: &str, on_it: &str, script: &str, check: &str) -> Ran {
    let set_up = format!(
        r#"mkdir ../small; mount -t tmpfs -o size={size},mode=755 small ../small; small=$(realpath ../small); {on_it}
        out=$1; set -- "$small/report" "$2""#
    );
    let ran = site.run_on_mounts(&set_up, script, &format!(r#"cp -r "$1" "$out"; {check}"#));
    let outcome = &ran.outcome;
    let verdict = outcome.report["verdict"].as_str().unwrap();
    assert_eq!(outcome.report["exit_code"], outcome.code, "{}", outcome.log());
    assert!(outcome.file("summary.md").contains(&format!("{verdict}, exit {}", outcome.code)));
    assert_eq!(outcome.file("junit.xml").contains("<failure"), outcome.code != 0);
    assert!(outcome.events("failed").iter().all(|event| event["verdict"] == verdict), "{}", outcome.everything());
    assert_eq!(outcome.events("changes").last().unwrap()["applied"], outcome.code == 0);
    assert_eq!(site.sh("ls -A ../../report | grep part || true"), "");
    ran
}

const SCRATCH_TOO: &str = "export TMPDIR=$small";

as_both_users! {
    fn the_patch_is_kept_when_the_jail_fills_the_disk_that_holds_the_report(runner) {
        let site = Site::committed_on(runner, "echo a > a; echo '*.log' > .gitignore");
        // The second patch is larger than the room that is reserved for it.
        for (lines, filler) in [(2, "$HOME/big"), (1500, "$HOME/big"), (1500, "big.log"), (2, "big")] {
            let script = format!("seq -f %01000g {lines} > new; head -c 20M /dev/zero > {filler} || sleep 600");
            let ran = on_one_disk(&site, "16m", SCRATCH_TOO, &script, "true").ended(124);
            site.git_apply(&ran.said("kept in changes.patch").patch);
            assert_eq!(site.sh("wc -l < new; git clean -qf; rm -r ../small ../../report"), format!("{lines}\n"));
        }
    }
}

#[test]
fn a_patch_that_can_never_fit_keeps_its_small_files_and_the_summary_says_so() {
    let site = Site::committed("echo a > a");
    let ran = on_one_disk(&site, "1m", "true", "echo b >> a; head -c 2M /dev/urandom > big", "true").ended(3);
    assert!(!ran.said("it lacks the files of more than 1 MiB").outcome.log().contains("kept in"));
    site.git_apply(&ran.patch);
    assert_eq!(site.sh("cat a; ls"), "a\nb\na\n");
}

#[test]
fn a_disk_that_fills_during_the_apply_gives_one_verdict_that_is_true_to_the_checkout() {
    // The file's size closes in on the largest that is applied, which leaves no block free.
    // The empty files make the last event and the report larger than what the apply gives back.
    let (mut fits, mut too_large) = (0, 256);
    while too_large - fits > 1 {
        let (site, blocks) = (Site::made("echo a > a"), (fits + too_large) / 2);
        let script = format!("echo b >> a; touch .{{1..200}}; head -c {}K /dev/zero > big", blocks * 4);
        let ran = on_one_disk(&site, "1m", "cp -a . $small/app; cd $small/app", &script, "echo checkout: * $(cat a).");
        if ran.outcome.code == 0 {
            fits = blocks;
            ran.ended(0).said("checkout: a big a b.");
        } else {
            too_large = blocks;
            ran.ended(6).said("checkout: a a.");
        }
    }
    assert!(fits > 0 && too_large < 256);
}
