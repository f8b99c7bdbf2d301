//! Installs a pinned agent into Cordon's cache, through the user's npm and our own digest check.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::digest::{Context, SHA512};

use super::system::finish;
use super::{Fix, Planned, System};
use crate::agents::{CHOOSE_A_CACHE, Package, Pinned};
use crate::base::verdict::{Failure, Result, Step};

pub fn plan(system: &System, package: &'static Package) -> Result<Planned> {
    let pinned = package.for_this_host(system.env)?;
    Ok((!pinned.is_intact()).then(|| Box::new(pinned) as _))
}

impl Pinned {
    fn receipt(&self) -> PathBuf {
        self.binary().with_extension("integrity")
    }

    /// CI caches come back truncated, or without their execute bits.
    fn is_intact(&self) -> bool {
        self.binary().metadata().is_ok_and(|found| found.permissions().mode() & 0o100 != 0)
            && fs::read_to_string(self.receipt())
                .is_ok_and(|recorded| integrity_of(&self.binary()).is_ok_and(|found| found == recorded))
    }

    fn download(&self, system: &System, into: &Path) -> Result<PathBuf> {
        let Package { title, version, npm_name, .. } = self.package;
        let package = format!("{npm_name}-{}@{version}", self.platform);
        let step = format!("download {package} with npm");
        let npm = system.tools.find("npm").ok_or_else(|| {
            Failure::boundary(format!("could not {step}: `npm` is not on PATH"))
                .with_fix(format!("install Node.js and npm, or give `cordon run` a {title} binary with --agent-path"))
        })?;
        // This folder becomes npm's project, so no `.npmrc` above it has a say, even if the cache is in the checkout.
        fs::write(into.join("package.json"), "{}").or_boundary(&step)?;
        let args = ["pack", &package, "--ignore-scripts", "--workspaces=false", "--update-notifier=false"];
        finish(system.tools.command(&npm).args(args).current_dir(into), &step).map_err(|failure| {
            failure.with_fix("check that npm can reach the registry in `npm config get registry`")
        })?;
        Ok(into.join(format!("{}-{}-{version}.tgz", npm_name.replace('@', "").replace('/', "-"), self.platform)))
    }

    fn verify(&self, tarball: &Path) -> Result<()> {
        let found = integrity_of(tarball).or_boundary("read the package that npm downloaded")?;
        if found == self.integrity {
            return Ok(());
        }
        let reason = format!(
            "the {} package failed its integrity check: expected {}, got {found}",
            self.package.title, self.integrity
        );
        Err(Failure::boundary(reason)
            .with_fix("find out why your npm registry serves other bytes; nothing was installed"))
    }

    fn install(&self, tarball: &Path, scratch: &Path) -> io::Result<()> {
        let unpacked = scratch.join(self.package.program);
        extract_binary(tarball, self.package.program, &unpacked)?;
        fs::write(self.receipt(), integrity_of(&unpacked)?)?;
        fs::rename(unpacked, self.binary())
    }

    /// The lock is held until the file is dropped, or the process dies.
    fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let file = File::create(self.folder.join("lock"))?;
        file.lock()?;
        Ok(file)
    }
}

impl Fix for Pinned {
    fn describe(&self) -> String {
        format!("install {} {} from npm into {}", self.package.title, self.package.version, self.folder.display())
    }

    fn apply(&self, system: &System) -> Result<()> {
        let step = self.describe();
        let _lock = self.lock().or_boundary(&step).map_err(|failure| failure.with_fix(CHOOSE_A_CACHE))?;
        if self.is_intact() {
            return Ok(());
        }
        // One fixed name, so that what a killed run left behind is cleared by the next.
        let scratch = self.folder.join("download");
        if scratch.exists() {
            fs::remove_dir_all(&scratch).or_boundary(&step)?;
        }
        fs::create_dir(&scratch).or_boundary(&step)?;
        let installed = self.download(system, &scratch).and_then(|tarball| {
            self.verify(&tarball)?;
            self.install(&tarball, &scratch).or_boundary(&step)
        });
        installed.and(fs::remove_dir_all(&scratch).or_boundary(&step))
    }
}

fn integrity_of(path: &Path) -> io::Result<String> {
    let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
    let mut digest = Context::new(&SHA512);
    while let chunk @ [_, ..] = file.fill_buf()? {
        digest.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(format!("sha512-{}", STANDARD.encode(digest.finish())))
}

fn extract_binary(tarball: &Path, program: &str, to: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(File::open(tarball)?));
    for entry in archive.entries()? {
        let mut entry = entry?;
        if entry.path()? == Path::new("package").join(program) {
            let mut binary = OpenOptions::new().write(true).create_new(true).mode(0o700).open(to)?;
            io::copy(&mut entry, &mut binary)?;
            // Whatever the umask: started as root, Cordon runs the agent under another uid.
            binary.set_permissions(fs::Permissions::from_mode(0o755))?;
            return binary.sync_all();
        }
    }
    Err(io::Error::other(format!("the package holds no `{program}`")))
}
