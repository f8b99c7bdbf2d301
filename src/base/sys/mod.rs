//! Low-level system calls, and the only `unsafe`: three calls that no library wraps safely.
#![allow(unsafe_code)]

mod descriptors;
mod mount;

pub use descriptors::{close_inherited, pidfd_kill, pidfd_open, pidfd_watch, receive_descriptor, send_descriptor};
pub use mount::bind_with_mapped_ids;
