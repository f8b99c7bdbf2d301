//! The parts of Cordon that run inside the jail.

pub(super) mod init;
pub(super) mod nested;
mod seccomp;
mod usage;
