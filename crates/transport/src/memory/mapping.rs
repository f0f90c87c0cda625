//! Pages from the kernel: anonymous, huge or a file's. The unsafe layer under buffers.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::PAGE;
use crate::{Result, refused, units};

/// Where memory comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Backing {
    #[default]
    Heap,
    /// Reserved huge pages of this many bytes.
    Huge(usize),
    /// A file or device, mapped shared. One that exists is used only with `overwrite`.
    File { path: PathBuf, overwrite: bool },
}

/// What a [`Backing`] turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MappingKind {
    Heap,
    Huge,
    /// Through the page cache.
    File,
    /// Mapped with `MAP_SYNC`: stores go to the medium.
    Dax,
}

/// Zeroed pages, each written once so that no fault is timed.
pub(super) struct Mapping {
    pub start: *mut u8,
    pub len: usize,
    pub kind: MappingKind,
    /// Whoever owns the pages, if this mapping does not.
    pub lender: Option<Box<dyn Send + Sync>>,
}

// SAFETY: a mapping only owns its pages; `Buffer` and `Exposed` govern access to them.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

/// The default alignment of a DAX device, which refuses mappings of other lengths.
const DAX_DEVICE_ALIGNMENT: usize = 2 << 20;

impl Mapping {
    pub fn new(len: usize, backing: &Backing) -> Result<Self> {
        let anonymous = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE;
        let amount = units::memory(len as u64);
        match backing {
            Backing::Heap => Self::map(len, PAGE, anonymous, -1, MappingKind::Heap).map_err(|why| {
                refused!(
                    "cannot allocate {amount}: {why}; use smaller sizes or a smaller window, or \
                     raise the memory limit (ulimit -v)"
                )
            }),
            &Backing::Huge(page) => {
                let size = (page.trailing_zeros() as i32) << libc::MAP_HUGE_SHIFT;
                let flags = anonymous | libc::MAP_HUGETLB | size;
                Self::map(len, page, flags, -1, MappingKind::Huge).map_err(|why| {
                    refused!(
                        "no {} huge pages for {amount} ({why}); as root, add {} or more for each \
                         rank to /sys/kernel/mm/hugepages/hugepages-{}kB/nr_hugepages",
                        units::bytes(page as u64),
                        len.div_ceil(page).max(1),
                        page >> 10,
                    )
                })
            }
            Backing::File { path, overwrite } => {
                Self::of_file(len, path, *overwrite).map_err(|why| match why.kind() {
                    ErrorKind::AlreadyExists => refused!(
                        "{} exists; name a new file, or give --overwrite to destroy its contents",
                        path.display()
                    ),
                    _ => refused!(
                        "cannot map {amount} of {}: {why}; name another path or a smaller --region",
                        path.display()
                    ),
                })
            }
        }
    }

    /// Before Linux 5.12 a write after a fork would move the process off the pages that a device has.
    pub fn keep_from_children(&self) {
        // SAFETY: the range is this mapping's, and the advice changes nothing in this process.
        unsafe { libc::madvise(self.start.cast(), self.len, libc::MADV_DONTFORK) };
    }

    fn of_file(len: usize, path: &Path, overwrite: bool) -> io::Result<Self> {
        let open = |new| OpenOptions::new().read(true).write(true).create_new(new).open(path);
        let file = match open(true) {
            Err(why) if why.kind() == ErrorKind::AlreadyExists && overwrite => open(false)?,
            // Removing a new file at once leaves nothing behind, however the process ends.
            created => created.and_then(|file| std::fs::remove_file(path).map(|()| file))?,
        };
        let is_dax_device = file.metadata()?.file_type().is_char_device();
        let alignment = if is_dax_device { DAX_DEVICE_ALIGNMENT } else { PAGE };
        reserve(&file, rounded(len, alignment)?)?;
        let map = |flags, kind| Self::map(len, alignment, flags, file.as_raw_fd(), kind);
        let mapping = map(libc::MAP_SHARED_VALIDATE | libc::MAP_SYNC, MappingKind::Dax)
            .or_else(|_| map(libc::MAP_SHARED, MappingKind::File))?;
        // SAFETY: the range was just mapped for writing, and `reserve` found room beneath it.
        unsafe { mapping.start.write_bytes(0, mapping.len) };
        Ok(mapping)
    }

    fn map(len: usize, page: usize, flags: i32, fd: i32, kind: MappingKind) -> io::Result<Self> {
        let len = rounded(len, page)?;
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so no existing memory is affected.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), len, protection, flags, fd, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { start: start.cast(), len, kind, lender: None })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.lender.is_none() {
            // SAFETY: this is the range that `map` got, and its last user is gone.
            unsafe { libc::munmap(self.start.cast(), self.len) };
        }
    }
}

fn rounded(len: usize, page: usize) -> io::Result<usize> {
    len.max(1).checked_next_multiple_of(page).ok_or(ErrorKind::OutOfMemory.into())
}

/// Makes sure of `len` bytes of storage, since a store beyond it would raise SIGBUS.
fn reserve(mut file: &File, len: usize) -> io::Result<()> {
    let metadata = file.metadata()?;
    if metadata.is_file() {
        let len = i64::try_from(len).map_err(|_| ErrorKind::FileTooLarge)?;
        // SAFETY: the descriptor is open, and the call touches no memory of ours.
        return match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, len) } {
            0 => Ok(()),
            code => Err(io::Error::from_raw_os_error(code)),
        };
    }
    let size = if metadata.file_type().is_char_device() {
        let (major, minor) = (libc::major(metadata.rdev()), libc::minor(metadata.rdev()));
        let size = std::fs::read_to_string(format!("/sys/dev/char/{major}:{minor}/size"));
        let size = size.ok().and_then(|text| text.trim().parse().ok());
        size.ok_or_else(|| io::Error::other("it is not a DAX device"))?
    } else {
        io::Seek::seek(&mut file, io::SeekFrom::End(0))?
    };
    if size < len as u64 {
        return Err(io::Error::other(format!("the device holds only {}", units::memory(size))));
    }
    Ok(())
}

impl MappingKind {
    pub(super) fn is_flushed_by_kernel(self) -> bool {
        self == Self::File || cfg!(not(target_arch = "x86_64"))
    }
}

/// Writes a range back to its medium: a file's pages with `msync`, other memory out of the caches.
///
/// # Safety
/// The range must be mapped.
pub(super) unsafe fn flush_range(start: *mut u8, len: usize, kind: MappingKind) -> Result<()> {
    #[cfg(target_arch = "x86_64")]
    if !kind.is_flushed_by_kernel() {
        use std::arch::x86_64::{_mm_clflush, _mm_sfence};
        let lead = start.addr() % super::CACHE_LINE;
        for offset in (0..lead + len).step_by(super::CACHE_LINE) {
            // SAFETY: each line holds a byte of the range, so it is in a mapped page.
            unsafe { _mm_clflush(start.sub(lead).add(offset)) };
        }
        // SAFETY: every x86-64 processor has SSE.
        unsafe { _mm_sfence() };
        return Ok(());
    }
    // SAFETY: `sysconf` only reads a constant.
    let lead = start.addr() % unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    // SAFETY: the range, extended to the start of its first page, is mapped.
    match unsafe { libc::msync(start.sub(lead).cast(), lead + len, libc::MS_SYNC) } {
        0 => Ok(()),
        _ => Err(crate::failed!("cannot flush {kind:?} memory: {}", io::Error::last_os_error())),
    }
}
