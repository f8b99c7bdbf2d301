//! Makes a host ready: inspect it, plan the fixes, apply them. A second run finds nothing to do.

mod agent;
mod apparmor;
mod home;
mod packages;
mod settings;
mod system;
mod tools;

use std::path::PathBuf;

use crate::agents;
use crate::base::host::Environment;
use crate::base::verdict::Result;
use system::System;
pub use tools::{Tools, enclosing_checkout};

pub struct ProvisionOptions {
    /// Stands in for `/` in every path under `/etc` and `/proc/sys`.
    pub root: PathBuf,
    /// Only say what would change.
    pub plan: bool,
    /// False when only plain commands will run.
    pub agent: bool,
    /// The user supplies Claude Code, so all but the download is needed.
    pub own_agent: bool,
    /// The machine-wide AppArmor sysctl may be switched off, if nothing narrower helps.
    pub allow_sysctl: bool,
    /// The content for the host's own `managed-settings.json`.
    pub managed_settings: Option<serde_json::Value>,
}

impl ProvisionOptions {
    /// What `cordon provision` does with no flags.
    pub fn standard(root: PathBuf) -> Self {
        Self { root, plan: false, agent: true, own_agent: false, allow_sysctl: false, managed_settings: None }
    }
}

/// One change to the host.
trait Fix {
    /// Completes the sentence "Cordon would …".
    fn describe(&self) -> String;
    fn apply(&self, system: &System) -> Result<()>;
}

type Planned = Option<Box<dyn Fix>>;

/// Tells `say` about each change before it is made.
pub fn provision(env: &Environment, options: &ProvisionOptions, say: &dyn Fn(&str)) -> Result<()> {
    let system = System::new(env, &options.root)?;
    let fixes = plan(&system, options)?;
    for fix in &fixes {
        if options.plan {
            say(&format!("Would {}", fix.describe()));
        } else {
            say(&format!("Going to {}", fix.describe()));
            fix.apply(&system)?;
        }
    }
    let remedied = apparmor::let_the_jail_start(&system, options, say)?;
    say(match (fixes.is_empty() && !remedied, options.plan) {
        (true, _) => "Nothing to do: this host is ready.",
        (false, true) => "Nothing was changed.",
        (false, false) => "This host is ready.",
    });
    Ok(())
}

/// Everything that can be refused is refused here, before the first change.
fn plan(system: &System, options: &ProvisionOptions) -> Result<Vec<Box<dyn Fix>>> {
    let mut fixes = vec![packages::plan(system, options.agent)?];
    if options.agent {
        fixes.push(if options.own_agent { None } else { agent::plan(system, &agents::DEFAULT.package)? });
        fixes.extend(home::plan(system.env)?);
    }
    if let Some(content) = &options.managed_settings {
        fixes.push(settings::plan(system, content)?);
    }
    Ok(fixes.into_iter().flatten().collect())
}
