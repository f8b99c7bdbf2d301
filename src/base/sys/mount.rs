//! The newer mount calls, for a view of a folder in which its files have another owner.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;

use nix::NixPath;
use nix::errno::Errno;

/// Shows `source` at `target`, read-only, with its owners translated by the maps of `user_namespace`.
pub fn bind_with_mapped_ids(source: &Path, target: &Path, user_namespace: BorrowedFd<'_>) -> io::Result<()> {
    let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC;
    // SAFETY: the path is a C string that outlives the call.
    let opened = source
        .with_nix_path(|path| unsafe { libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, path.as_ptr(), flags) })?;
    let raw = Errno::result(opened)? as RawFd;
    // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
    let tree = unsafe { OwnedFd::from_raw_fd(raw) };

    let attributes = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_IDMAP | libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: user_namespace.as_raw_fd() as u64,
    };
    let (tree_fd, itself, size) = (tree.as_raw_fd(), c"".as_ptr(), size_of_val(&attributes));
    // SAFETY: the kernel only reads `attributes`, and `size` is its size.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree_fd, itself, libc::AT_EMPTY_PATH, &raw const attributes, size)
    })?;

    // SAFETY: both paths are C strings that outlive the call.
    let moved = target.with_nix_path(|path| unsafe {
        libc::syscall(
            libc::SYS_move_mount,
            tree_fd,
            itself,
            libc::AT_FDCWD,
            path.as_ptr(),
            libc::MOVE_MOUNT_F_EMPTY_PATH,
        )
    })?;
    Errno::result(moved)?;
    Ok(())
}
