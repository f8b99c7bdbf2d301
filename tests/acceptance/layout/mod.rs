//! Holds the layout of `docs/architecture.md`: imports go down, and no modules import each other.

mod imports;

use std::collections::{BTreeMap, BTreeSet};

use imports::{ModulePath, imports, sources};

/// From the top down. `compat` only re-exports.
const LAYERS: [&str; 12] =
    ["compat", "cli", "tools", "run", "forge", "report", "agents", "providers", "boundary", "trust", "policy", "base"];

fn upward_imports(sources: &BTreeMap<ModulePath, String>) -> Vec<String> {
    // A name at the crate's root is one of `compat`'s.
    let layer = |module: &ModulePath| {
        let name = module.first().map_or("compat", String::as_str);
        LAYERS.iter().position(|layer| *layer == name).unwrap_or_else(|| panic!("{name} is no folder of the layout"))
    };
    sources.keys().for_each(|module| _ = layer(module));
    let upward = imports(sources).into_iter().filter(|(from, to)| layer(to) < layer(from));
    upward.map(|(from, to)| format!("{} imports {}", from.join("::"), to.join("::"))).collect()
}

/// Among the children of each folder, at every depth.
fn cycles(sources: &BTreeMap<ModulePath, String>) -> Vec<String> {
    let between_siblings = |(from, to): (ModulePath, ModulePath)| {
        let fork = from.iter().zip(&to).position(|(ours, theirs)| ours != theirs)?;
        Some((from[..=fork].join("::"), to[..=fork].join("::")))
    };
    let mut edges: BTreeSet<(String, String)> = imports(sources).into_iter().filter_map(between_siblings).collect();
    // An edge is on no cycle if nothing leads to its start, or on from its end.
    loop {
        let all = edges.clone();
        edges.retain(|(from, to)| all.iter().any(|edge| edge.1 == *from) && all.iter().any(|edge| edge.0 == *to));
        if edges.len() == all.len() {
            return edges.iter().map(|(from, to)| format!("{from} imports {to}")).collect();
        }
    }
}

fn the_crate() -> BTreeMap<ModulePath, String> {
    sources(&crate::support::project().join("src"), &[])
}

fn the_crate_with(module: &str, line: &str) -> BTreeMap<ModulePath, String> {
    let mut sources = the_crate();
    sources.get_mut(&module.split("::").map(str::to_owned).collect::<Vec<_>>()).unwrap().push_str(line);
    sources
}

#[test]
fn a_folder_imports_only_from_those_below_it() {
    let found = upward_imports(&the_crate());
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn no_modules_import_each_other() {
    let found = cycles(&the_crate());
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    for line in [
        "use crate::run::Job;",
        "use crate::{base::text, run::{self}};",
        "use super::super::run::*;",
        "fn f() { println!(\"{}\", crate::run::name()) }",
        "use crate::ci::Ci;",
    ] {
        assert_eq!(upward_imports(&the_crate_with("base::event", line)).len(), 1, "{line}");
    }
}

#[test]
fn a_cycle_is_found_through_a_re_export_too() {
    for line in ["use super::files::TrustedFiles;", "use super::TrustedFiles;"] {
        assert!(cycles(&the_crate_with("trust::source", line)).contains(&"trust::source imports trust::files".into()));
    }
}
