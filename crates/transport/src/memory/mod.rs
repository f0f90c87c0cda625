//! Registered memory: buffers, pools, memory that peers may touch, and descriptors of it.
//!
//! A [`Buffer`] is private to this process, and lends a slice only to its sole owner. A transport
//! keeps a clone for as long as the adapter may use it, so safe code can neither free it nor race
//! with the adapter. An [`Exposed`] region is open to peers at any time, so it lends no slices.
//!
//! ```
//! use rankbench_transport::memory::{Buffer, Domains, View};
//!
//! let mut message = Buffer::new(100, &Domains::none())?;
//! message.as_mut_slice().expect("the only owner")[..4].copy_from_slice(b"head");
//! let head = message.take_first(4)?;
//! assert_eq!((head.len(), message.len(), message.capacity()), (4, 96, 100));
//! assert!(message.as_mut_slice().is_none(), "`head` shares the allocation");
//! # Ok::<(), rankbench_transport::Error>(())
//! ```

mod buffer;
mod domain;
mod exposed;
mod mapping;
mod pool;
mod shelf;
mod view;

pub use buffer::Buffer;
pub use domain::{Domains, RemoteKey};
pub use exposed::{Exposed, Remote};
pub use mapping::{Backing, MappingKind};
pub use pool::Pool;
pub use view::{Extent, OutOfRange, View};

pub(crate) use domain::Access;
#[cfg(any(test, feature = "verbs"))]
pub(crate) use domain::{Domain, Paging, Registration};

/// The alignment of every allocation, at the least.
pub const PAGE: usize = 4096;
pub const CACHE_LINE: usize = 64;

/// The distance between buffers of `len` bytes. Small ones a page apart would all fall into one
/// set of the cache. None if it overflows.
pub(crate) fn stride(len: usize) -> Option<usize> {
    len.max(1).checked_next_multiple_of(if len < PAGE { CACHE_LINE } else { PAGE })
}

#[cfg(test)]
mod tests;
