//! Registered memory that no peer can touch.

use std::sync::Arc;

use super::domain::{Access, Allocation, Keys};
use super::pool::Loan;
use super::{Backing, Domains, Extent, OutOfRange, View};
use crate::{Result, failed};

/// A view of page-aligned memory that is registered with every device in use.
///
/// Clones and views share the memory, which is freed, or goes back to its pool, with the last.
#[derive(Clone)]
pub struct Buffer {
    owner: Arc<Owner>,
    extent: Extent,
}

pub(super) enum Owner {
    Sole(Allocation),
    Pool(Loan),
}

impl Buffer {
    /// `len` zeroed bytes.
    pub fn new(len: usize, domains: &Domains) -> Result<Self> {
        Self::allocate(len, &Backing::Heap, Access::Local, domains)
    }

    pub(crate) fn allocate(
        len: usize,
        backing: &Backing,
        access: Access,
        domains: &Domains,
    ) -> Result<Self> {
        Ok(Self::over(Owner::Sole(Allocation::new(len, backing, access, domains)?), 0, len))
    }

    pub(super) fn over(owner: Owner, offset: usize, len: usize) -> Self {
        let address = owner.allocation().mapping.start.addr() + offset;
        Self { owner: Arc::new(owner), extent: Extent::whole(address as u64, len) }
    }

    /// The bytes, unless a clone or another view exists: a transport may be holding it.
    pub fn as_mut_slice(&mut self) -> Option<&mut [u8]> {
        Arc::get_mut(&mut self.owner)?;
        // SAFETY: the extent lies in the mapping, which is initialised. No other view exists, and
        // none can be made while `self` is borrowed. A pool lends each range to one owner.
        Some(unsafe { std::slice::from_raw_parts_mut(self.as_ptr(), self.len()) })
    }

    /// Deregisters the memory and registers it with `domains` instead.
    pub fn reregister(&mut self, domains: &Domains) -> Result<()> {
        match Arc::get_mut(&mut self.owner) {
            Some(Owner::Sole(allocation)) => allocation.register(Access::Local, domains),
            _ => Err(failed!("a buffer that is shared or pooled keeps its registration")),
        }
    }

    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.allocation().mapping.start.with_addr(self.address() as usize)
    }

    pub(crate) fn keys(&self, device: usize) -> Keys {
        self.allocation().registrations[device].keys
    }

    pub(super) fn allocation(&self) -> &Allocation {
        self.owner.allocation()
    }
}

impl Owner {
    fn allocation(&self) -> &Allocation {
        match self {
            Self::Sole(allocation) => allocation,
            Self::Pool(loan) => loan.allocation(),
        }
    }
}

impl View for Buffer {
    fn extent(&self) -> Extent {
        self.extent
    }

    fn subrange(&self, offset: usize, len: usize) -> Result<Self, OutOfRange> {
        Ok(Self { extent: self.extent.narrow(offset, len)?, owner: self.owner.clone() })
    }
}

/// Views are equal when they cover the same bytes of the same buffer.
impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.owner, &other.owner) && self.extent == other.extent
    }
}

impl Eq for Buffer {}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Buffer").field(&self.extent).finish()
    }
}
