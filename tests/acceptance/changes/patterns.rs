//! Patterns that git's own matcher would never finish with. They are written after the set-up's last git command.

use super::site::Site;

const DEEP: &str = "a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a";

fn slow_patterns() -> [String; 2] {
    [format!("{}x", "**/".repeat(60)), format!("{}y", "**/a/".repeat(12))]
}

#[test]
fn a_gitignore_with_many_double_stars_is_obeyed() {
    let site = Site::committed(&format!("mkdir -p {DEEP}; touch {DEEP}/old"));
    site.runner.write(".gitignore", slow_patterns().join("\n"));
    let ran = site.passes(&format!("cd {DEEP}; touch x y z"));
    assert_eq!((ran.files(), ran.changes.ignored_dropped), (vec![format!("{DEEP}/z").as_str()], 2));
}

#[test]
fn a_start_in_a_subfolder_does_not_ask_git_to_match() {
    let site = Site::committed(&format!("mkdir -p {DEEP}; touch {DEEP}/old")).starting_in(DEEP);
    site.runner.write(".gitignore", slow_patterns().join("\n"));
    assert_eq!(site.passes("touch x z").files(), [format!("{DEEP}/z")]);
}

#[test]
fn a_policy_with_many_double_stars_is_obeyed() {
    let site = Site::committed("").files(&format!("{{protect: {:?}}}", slow_patterns()));
    assert_eq!(site.ends_untouched(6, &format!("mkdir -p {DEEP}; cd {DEEP}; touch x y z")).refused().len(), 2);
}

#[test]
fn a_long_list_of_plain_names_is_obeyed_and_one_of_wildcards_is_refused() {
    let site = Site::committed("");
    let list = |line: fn(usize) -> String| (0..50_000).map(line).collect::<String>();
    site.runner.write(".gitignore", list(|number| format!("/out/{number}\n*.e{number}\n")));
    assert_eq!(site.passes("mkdir out; touch out/7 a.e7 new").files(), ["new"]);
    site.runner.write(".gitignore", list(|number| format!("*a*{number}*\n")));
    site.start("true").finish().exits(2).says(".gitignore").says("over the limit of 256 KiB");
    site.sh("truncate -s 17M .gitignore");
    site.start("true").finish().exits(2).says(".gitignore").says("over the limit of 16 MiB");
}
