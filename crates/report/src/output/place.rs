//! What a path leads to, however it is spelt.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

/// Equal for two paths exactly if writing to one can change what the other holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Existing { device: u64, inode: u64 },
    New(PathBuf),
}

impl Place {
    /// None for a terminal or `/dev/null`, which hold nothing, and where no file can be.
    pub fn of(path: &Path) -> Option<Self> {
        match fs::metadata(path) {
            Ok(file) if file.file_type().is_char_device() => None,
            Ok(file) => Some(Self::Existing { device: file.dev(), inode: file.ino() }),
            Err(_) => resolve(path).ok().map(Self::New),
        }
    }
}

/// The path without links, even if the last one leads to nothing yet. It stops at a descriptor of
/// this process, whose file belongs to whoever opened it.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let name = path.file_name().filter(|_| !path.to_string_lossy().ends_with('/'));
        let (name, folder) = name.zip(path.parent()).ok_or(ErrorKind::IsADirectory)?;
        let folder = fs::canonicalize(folder)?;
        let found = folder.join(name);
        match fs::read_link(&found) {
            Ok(target) if descriptor(&found).is_none() => path = folder.join(target),
            _ => return Ok(found),
        }
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

/// The descriptor of this process that a resolved path stands for.
pub(super) fn descriptor(path: &Path) -> Option<u32> {
    let own = fs::canonicalize("/proc/self").ok()?;
    let is_own = path.starts_with(own) && path.parent()?.ends_with("fd");
    path.file_name()?.to_str()?.parse().ok().filter(|_| is_own)
}
