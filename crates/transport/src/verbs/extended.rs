//! The verbs that verbs.h has only as inline functions, and the bindings therefore lack.

use std::ffi::c_int;
use std::sync::Arc;

use ibverbs_sys::*;

use super::ffi::{Device, Owned};

type AllocateParent =
    unsafe extern "C" fn(*mut ibv_context, *mut ibv_parent_domain_init_attr) -> *mut ibv_pd;

/// The end of `struct verbs_context`, which grows only at its front.
#[repr(C)]
struct Operations {
    advise_mr: Option<unsafe extern "C" fn(*mut ibv_pd, u32, u32, *mut ibv_sge, u32) -> c_int>,
    _unused: [usize; 12],
    alloc_parent_domain: Option<AllocateParent>,
    dealloc_td: Option<unsafe extern "C" fn(*mut ibv_td) -> c_int>,
    alloc_td: Option<unsafe extern "C" fn(*mut ibv_context, *mut ibv_td_init_attr) -> *mut ibv_td>,
    _also_unused: [usize; 21],
    _placeholder: u64,
    /// Of the whole struct, with the `ibv_context` that follows this field.
    size: usize,
}

/// A promise that one thread at a time uses the queue pairs made in it. They then have a doorbell
/// of their own and take no locks.
pub(super) struct ThreadDomain {
    pub parent: Owned<ibv_pd>,
    _thread: Owned<ibv_td>,
}

impl Device {
    fn operations(&self) -> Option<&Operations> {
        // SAFETY: an open context that is marked as extended ends a `verbs_context` of that size.
        unsafe {
            let is_extended = (*self.context).abi_compat.addr() == usize::MAX;
            let size = is_extended.then(|| self.context.cast::<usize>().sub(1).read())?;
            let is_there = size >= size_of::<Operations>() + size_of::<ibv_context>();
            is_there.then(|| &*self.context.cast::<Operations>().sub(1))
        }
    }

    /// None if the provider has no such thing, or has run out of doorbells.
    pub fn thread_domain(self: &Arc<Self>) -> Option<ThreadDomain> {
        let Operations { alloc_td, dealloc_td, alloc_parent_domain, .. } = *self.operations()?;
        let (allocate, free, allocate_parent) = (alloc_td?, dealloc_td?, alloc_parent_domain?);
        // SAFETY: the context is open, and the pointer is to a live temporary.
        let td = unsafe { allocate(self.context, &mut ibv_td_init_attr::default()) };
        let _thread = self.own("make a thread domain", td, free).ok()?;
        let mut init = ibv_parent_domain_init_attr { pd: self.domain, td, ..Default::default() };
        // SAFETY: as above; both domains are live.
        let parent = unsafe { allocate_parent(self.context, &raw mut init) };
        let parent = self.own("make a parent domain", parent, ibv_dealloc_pd).ok()?;
        Some(ThreadDomain { parent, _thread })
    }

    /// Faults in a range that is paged on demand, and says whether the driver did.
    pub fn prefetch(&self, start: u64, len: usize, lkey: u32) -> bool {
        const PREFETCH_WRITE: u32 = 1;
        const FLUSH: u32 = 1;
        /// An entry's length has 32 bits.
        const PIECE: usize = 1 << 30;
        let Some(advise) = self.operations().and_then(|it| it.advise_mr) else { return false };
        (0..len).step_by(PIECE).all(|offset| {
            let length = PIECE.min(len - offset) as u32;
            let mut piece = ibv_sge { addr: start + offset as u64, length, lkey };
            // SAFETY: the domain is live, and the kernel checks the range against the key.
            unsafe { advise(self.domain, PREFETCH_WRITE, FLUSH, &raw mut piece, 1) == 0 }
        })
    }
}
