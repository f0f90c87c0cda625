//! Registered memory that no peer can touch.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::domain::{Access, Allocation};
use super::shelf::Shelf;
use super::{Backing, Domains, Extent, MappingKind, OutOfRange, View};
use crate::{Result, failed};

/// A view of page-aligned memory that is registered with every device in use.
///
/// Clones and views share the memory, which is freed, or goes back to its pool, with the last.
pub struct Buffer {
    store: Arc<Store>,
    /// Which of the store's buffers this is a view of.
    number: usize,
    extent: Extent,
}

/// An allocation that holds one buffer, or a pool's.
pub(super) struct Store {
    allocation: Allocation,
    /// How many views each buffer has.
    views: Box<[AtomicUsize]>,
    pub shelf: Shelf,
}

impl Store {
    pub fn new(allocation: Allocation, buffers: usize) -> Arc<Self> {
        let views = (0..buffers).map(|_| AtomicUsize::new(0)).collect();
        Arc::new(Self { allocation, views, shelf: Shelf::default() })
    }
}

impl Buffer {
    /// `len` zeroed bytes.
    pub fn new(len: usize, domains: &Domains) -> Result<Self> {
        Self::backed_by(len, &Backing::Heap, domains)
    }

    /// The same, on the heap or in huge pages.
    pub fn backed_by(len: usize, backing: &Backing, domains: &Domains) -> Result<Self> {
        Self::allocate(len, backing, Access::Local, domains)
    }

    pub(crate) fn allocate(
        len: usize,
        backing: &Backing,
        access: Access,
        domains: &Domains,
    ) -> Result<Self> {
        Ok(Self::whole(Allocation::new(len, backing, access, domains)?, len))
    }

    pub(super) fn whole(allocation: Allocation, len: usize) -> Self {
        Self::first_view(Store::new(allocation, 1), 0, 0, len)
    }

    /// Of a buffer that has no views.
    #[inline]
    pub(super) fn first_view(store: Arc<Store>, number: usize, offset: usize, len: usize) -> Self {
        store.views[number].store(1, Relaxed);
        let address = store.allocation.mapping.start.addr() + offset;
        Self { store, number, extent: Extent::whole(address as u64, len) }
    }

    /// Views are made only from views, so while this one is borrowed mutably the answer holds.
    #[inline]
    fn is_only_view(&mut self) -> bool {
        self.store.views[self.number].load(Acquire) == 1
    }

    /// The bytes, unless a clone or another view exists: a transport may be holding it.
    pub fn as_mut_slice(&mut self) -> Option<&mut [u8]> {
        self.is_only_view().then_some(())?;
        // SAFETY: the extent lies in the mapping, which is initialised. No other view exists, and
        // none can be made while `self` is borrowed. A pool lends each range to one owner.
        Some(unsafe { std::slice::from_raw_parts_mut(self.as_ptr(), self.len()) })
    }

    /// Deregisters the memory and registers it with `domains` instead.
    pub fn reregister(&mut self, domains: &Domains) -> Result<()> {
        match Arc::get_mut(&mut self.store) {
            Some(store) => store.allocation.register(Access::Local, domains),
            None => Err(failed!("a buffer that is shared or pooled keeps its registration")),
        }
    }

    pub fn kind(&self) -> MappingKind {
        self.allocation().mapping.kind
    }

    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.allocation().mapping.start.with_addr(self.address() as usize)
    }

    /// The key for local requests on device number `device`, which must be one of its domains.
    pub fn local_key(&self, device: usize) -> u64 {
        self.allocation().registrations[device].local
    }

    pub(super) fn allocation(&self) -> &Allocation {
        &self.store.allocation
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        // The store's own count would abort the process before this one could overflow.
        let store = self.store.clone();
        store.views[self.number].fetch_add(1, Relaxed);
        Self { store, ..*self }
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if self.is_only_view() || self.store.views[self.number].fetch_sub(1, AcqRel) == 1 {
            self.store.shelf.put_back(self.number);
        }
    }
}

impl View for Buffer {
    fn extent(&self) -> Extent {
        self.extent
    }

    fn subrange(&self, offset: usize, len: usize) -> Result<Self, OutOfRange> {
        let (extent, mut view) = (self.extent.narrow(offset, len)?, self.clone());
        view.extent = extent;
        Ok(view)
    }
}

/// Views are equal when they cover the same bytes of the same buffer.
impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.store, &other.store)
            && self.number == other.number
            && self.extent == other.extent
    }
}

impl Eq for Buffer {}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Buffer").field(&self.extent).finish()
    }
}
