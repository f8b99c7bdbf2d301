//! Knows the files in which tools keep credentials, whatever their values are.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// By convention these list a project's variables, without their values.
const ENV_TEMPLATES: [&str; 3] = [".example", ".sample", ".template"];
const NAMES: [&str; 9] = [
    ".netrc",
    "_netrc",
    ".git-credentials",
    ".pypirc",
    ".pgpass",
    ".vault-token",
    ".dockercfg",
    "application_default_credentials.json",
    "credentials.tfrc.json",
];
/// Google's actions leave these in the workspace.
const PREFIXES: [&str; 2] = ["gha-creds-", "gha-kubeconfig-"];
/// A folder and the start of a name in it, for a step that used the workspace as its home.
const IN_FOLDER: [(&str, &str); 5] = [
    (".aws", "credentials"),
    (".cargo", "credentials"),
    (".docker", "config.json"),
    (".kube", "config"),
    (".ssh", "id_"),
];
/// These hold ordinary settings too, so the name alone decides nothing.
const NPM_SETTINGS: [&str; 2] = [".npmrc", ".yarnrc.yml"];
const NPM_LOGINS: [&str; 5] = ["_authToken", "_auth", "_password", "npmAuthToken", "npmAuthIdent"];

/// Why a file of this name is hidden, if it is.
pub fn by_name(path: &Path) -> Option<&'static str> {
    let name = path.file_name()?.as_bytes();
    let starts = |start: &str| name.starts_with(start.as_bytes());
    if name == b".env" || starts(".env.") && !ENV_TEMPLATES.iter().any(|ending| name.ends_with(ending.as_bytes())) {
        return Some("it is a .env file");
    }
    let is_in = |folder| path.parent().is_some_and(|parent| parent.ends_with(folder));
    let is_known = NAMES.iter().any(|known| known.as_bytes() == name)
        || PREFIXES.into_iter().any(starts)
        || IN_FOLDER.into_iter().any(|(folder, start)| starts(start) && is_in(folder));
    is_known.then_some("it is a credential file")
}

/// Whether these are a package manager's settings with a login written out, and not taken from a variable.
pub fn has_registry_login(path: &Path, contents: &[u8]) -> bool {
    let is_login = |line: &str| {
        let values = NPM_LOGINS.iter().filter_map(|key| line.split_once(key)?.1.trim_start().strip_prefix(['=', ':']));
        values.map(|value| value.trim_matches([' ', '"', '\''])).any(|value| !value.is_empty() && !value.contains("${"))
    };
    let is_setting = |line: &&str| !line.trim_start().starts_with(['#', ';']);
    NPM_SETTINGS.iter().any(|name| path.ends_with(name))
        && String::from_utf8_lossy(contents).lines().filter(is_setting).any(is_login)
}
