mod commands;
mod field;
mod github;
mod gitlab;

use std::fs;

use super::{Inventory, Site, scan};

fn repository(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn inventory(files: &[(&str, &str)]) -> Inventory {
    scan(repository(files).path()).unwrap()
}

/// `file:line job` for each site.
fn places(inventory: &Inventory) -> Vec<String> {
    inventory.sites.iter().map(|site| format!("{}:{} {}", site.file, site.line, site.job)).collect()
}

fn rules(site: &Site) -> Vec<&str> {
    site.findings.iter().map(|finding| finding.rule).collect()
}

/// The script starts on line 6.
fn workflow_running(script: &str) -> String {
    let indented: String = script.lines().map(|line| format!("          {line}\n")).collect();
    format!("on: push\njobs:\n  work:\n    steps:\n      - run: |\n{indented}")
}

const WORKFLOW: &str = ".github/workflows/a.yml";
