//! The view operations that local and remote memory share.

use serde::{Deserialize, Serialize};

/// The part of an allocation that a view covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    address: u64,
    len: usize,
    capacity: usize,
}

/// A request for bytes that a view does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{len} bytes at offset {offset} are outside a view of {available} bytes")]
pub struct OutOfRange {
    pub offset: usize,
    pub len: usize,
    pub available: usize,
}

impl From<OutOfRange> for crate::Error {
    fn from(error: OutOfRange) -> Self {
        crate::failed!("{error}")
    }
}

impl Extent {
    pub(super) fn whole(address: u64, len: usize) -> Self {
        Self { address, len, capacity: len }
    }

    pub(super) fn narrow(self, offset: usize, len: usize) -> Result<Self, OutOfRange> {
        let fits = offset.checked_add(len).is_some_and(|end| end <= self.len);
        // A descriptor comes from a peer, so its address is not trusted either.
        let address = self.address.checked_add(offset as u64).filter(|_| fits);
        let address = address.ok_or(OutOfRange { offset, len, available: self.len })?;
        Ok(Self { address, len, ..self })
    }
}

/// A range of bytes that can be narrowed. A request that fails changes nothing.
pub trait View: Sized {
    fn extent(&self) -> Extent;

    /// The `len` bytes at `offset`, sharing the allocation.
    fn subrange(&self, offset: usize, len: usize) -> Result<Self, OutOfRange>;

    /// The address of the first byte, in the process that owns the memory.
    fn address(&self) -> u64 {
        self.extent().address
    }

    fn len(&self) -> usize {
        self.extent().len
    }

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of the buffer that this view was cut from.
    fn capacity(&self) -> usize {
        self.extent().capacity
    }

    fn first(&self, len: usize) -> Result<Self, OutOfRange> {
        self.subrange(0, len)
    }

    fn last(&self, len: usize) -> Result<Self, OutOfRange> {
        self.subrange(self.len().saturating_sub(len), len)
    }

    /// Drops `count` bytes from the front.
    fn advance(&mut self, count: usize) -> Result<(), OutOfRange> {
        *self = self.subrange(count, self.len().saturating_sub(count))?;
        Ok(())
    }

    /// Drops `count` bytes from the back.
    fn shrink(&mut self, count: usize) -> Result<(), OutOfRange> {
        self.take_last(count).map(drop)
    }

    /// Splits off the first `len` bytes and keeps the rest.
    fn take_first(&mut self, len: usize) -> Result<Self, OutOfRange> {
        let taken = self.first(len)?;
        self.advance(len)?;
        Ok(taken)
    }

    /// Splits off the last `len` bytes and keeps the rest.
    fn take_last(&mut self, len: usize) -> Result<Self, OutOfRange> {
        let taken = self.last(len)?;
        *self = self.first(self.len() - len)?;
        Ok(taken)
    }
}

impl View for Extent {
    fn extent(&self) -> Extent {
        *self
    }

    fn subrange(&self, offset: usize, len: usize) -> Result<Self, OutOfRange> {
        self.narrow(offset, len)
    }
}
