//! `run` and `publish` protect the same files, also those that only the job or the repository names.

use std::fs;

use super::job::{Gitlab, Job};

#[test]
fn run_and_publish_refuse_the_ci_config_path_its_includes_and_imported_instructions() {
    let mut job = Job::on(Gitlab);
    job.set("CI_CONFIG_PATH", "build/pipeline.yml");
    job.write("build/pipeline.yml", "include: build/jobs.yml\n");
    job.write("CLAUDE.md", "@docs/style.md\n");
    job.write("docs/style.md", "@more.md\n");
    job.commit();
    job.push_main();
    let paths = ["build/jobs.yml", "build/pipeline.yml", "docs/more.md"];
    let script = format!("echo '#' | tee -a {} README.md", paths.join(" "));

    let run = job.cordon(&["run", "--", "sh", "-c", &script]).exits(6);
    assert_eq!(run.list("/changes/refused").iter().map(|it| it["path"].as_str().unwrap()).collect::<Vec<_>>(), paths);

    // A policy that only the run is given lets it pass, so that publish gets a genuine report.
    let loose = job.path("loose.yml");
    fs::write(&loose, "version: 1\nfiles: {unprotect: [build, docs]}\n").unwrap();
    job.cordon(&["run", "--policy", loose.to_str().unwrap(), "--", "sh", "-c", &script]).exits(0);
    job.git(&["reset", "-q", "--hard"]);
    job.git(&["clean", "-qfd"]);
    let published = job.cordon(&["publish", job.out().to_str().unwrap()]).exits(6);
    paths.into_iter().fold(published, |outcome, path| outcome.says(&format!("{path} (it is protected")));
    assert!(job.forge.state().proposals.is_empty());
}
