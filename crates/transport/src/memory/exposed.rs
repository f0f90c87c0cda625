//! Memory that peers may read and write, and the descriptor that lets them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::domain::Allocation;
use super::mapping::{Mapping, flush_range};
use super::{
    Access, Backing, Buffer, Domains, Extent, MappingKind, OutOfRange, PAGE, RemoteKey, View,
};
use crate::Result;

const WORD: usize = size_of::<u64>();

/// A view of memory that peers may change at any time: it offers only copies and atomics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exposed(Buffer);

/// What a peer needs to reach a view: its address, its length and a key for each device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remote {
    extent: Extent,
    keys: Vec<RemoteKey>,
}

impl Exposed {
    /// `len` zeroed bytes.
    pub fn new(len: usize, backing: &Backing, domains: &Domains) -> Result<Self> {
        Buffer::allocate(len, backing, Access::Remote, domains).map(Self)
    }

    /// Memory that a library allocated.
    ///
    /// # Safety
    /// `start` is page-aligned, and `len` bytes there, rounded up to a page, are initialised and
    /// used by nothing else in this process for as long as `lender` lives.
    pub(crate) unsafe fn borrowed(
        start: *mut u8,
        len: usize,
        lender: Box<dyn Send + Sync>,
    ) -> Self {
        let (kind, lender) = (MappingKind::Heap, Some(lender));
        let mapping = Mapping { start, len: len.next_multiple_of(PAGE), kind, lender };
        Self(Buffer::whole(Allocation { registrations: vec![], mapping, len }, len))
    }

    /// Writes a range back to its medium: a file's pages to storage, other memory out of the caches.
    pub fn persist(&self, offset: usize, len: usize) -> Result<()> {
        self.extent().narrow(offset, len)?;
        if self.kind().is_flushed_by_kernel() && len > 0 {
            // An adapter's writes dirty no page, and the kernel writes back only those that are.
            for at in (offset..offset + len).step_by(PAGE).chain([offset + len - 1]) {
                self.words(at, 1)?
                    .for_each(|(word, _)| _ = word.try_update(Relaxed, Relaxed, Some));
            }
        }
        // SAFETY: the range was just found to be inside the view, which keeps it mapped.
        unsafe { flush_range(self.0.as_ptr().add(offset), len, self.kind()) }
    }

    pub fn kind(&self) -> MappingKind {
        self.0.kind()
    }

    /// In words, if some device has not pinned the memory.
    #[cfg(feature = "verbs")]
    pub(crate) fn paging_on_demand(&self) -> Option<&'static str> {
        self.0.allocation().registrations.iter().find_map(|it| match it.paging {
            super::Paging::Pinned => None,
            super::Paging::Prefetched => Some("on demand, prefetched"),
            super::Paging::OnDemand => Some("on demand, not prefetched"),
        })
    }

    pub fn remote(&self) -> Remote {
        let registrations = &self.0.allocation().registrations;
        let keys = registrations.iter().map(|registration| registration.remote.clone()).collect();
        Remote { extent: self.extent(), keys }
    }

    /// The word at `offset`, if it is aligned and inside the view.
    pub fn atomic(&self, offset: usize) -> Option<&AtomicU64> {
        let (word, bytes) = self.words(offset, WORD).ok()?.next()?;
        (bytes.len() == WORD).then_some(word)
    }

    /// Copies the bytes at `offset` into `into`.
    pub fn read(&self, offset: usize, mut into: &mut [u8]) -> Result<(), OutOfRange> {
        for (word, bytes) in self.words(offset, into.len())? {
            let part;
            (part, into) = into.split_at_mut(bytes.len());
            let word = word.load(Relaxed).to_ne_bytes();
            match part.first_chunk_mut() {
                Some(whole) => *whole = word,
                None => part.copy_from_slice(&word[bytes]),
            }
        }
        Ok(())
    }

    /// Copies `from` to the bytes at `offset`.
    pub fn write(&self, offset: usize, mut from: &[u8]) -> Result<(), OutOfRange> {
        for (word, bytes) in self.words(offset, from.len())? {
            let part;
            (part, from) = from.split_at(bytes.len());
            if let Some(&whole) = part.first_chunk() {
                word.store(u64::from_ne_bytes(whole), Relaxed);
                continue;
            }
            // The rest of the word may belong to someone else, so it is changed atomically.
            let _always_updated = word.try_update(Relaxed, Relaxed, |old| {
                let mut new = old.to_ne_bytes();
                new[bytes.clone()].copy_from_slice(part);
                Some(u64::from_ne_bytes(new))
            });
        }
        Ok(())
    }

    /// The words under a range, each with its bytes that are in the range. All access is by whole
    /// words, since racing atomics of different sizes are undefined.
    fn words(
        &self,
        offset: usize,
        len: usize,
    ) -> Result<impl Iterator<Item = (&AtomicU64, std::ops::Range<usize>)>, OutOfRange> {
        self.extent().narrow(offset, len)?;
        let mapping = &self.0.allocation().mapping;
        // SAFETY: the mapping is page-aligned, initialised and alive while `self` is, and this
        // process's safe code reaches it only through these atomics.
        let words: &[AtomicU64] =
            unsafe { std::slice::from_raw_parts(mapping.start.cast(), mapping.len / WORD) };
        let start = self.address() as usize - mapping.start.addr() + offset;
        let end = start + len;
        Ok((start / WORD..end.div_ceil(WORD)).map(move |index| {
            let base = index * WORD;
            (&words[index], start.saturating_sub(base)..(end - base).min(WORD))
        }))
    }

    /// For a transport's unsafe layer, which must not take a slice while a peer has access.
    pub(crate) fn buffer(&self) -> &Buffer {
        &self.0
    }
}

impl View for Exposed {
    fn extent(&self) -> Extent {
        self.0.extent()
    }

    fn subrange(&self, offset: usize, len: usize) -> Result<Self, OutOfRange> {
        self.0.subrange(offset, len).map(Self)
    }
}

impl Remote {
    /// The key for requests that arrive through the owner's device number `device`.
    pub fn key(&self, device: usize) -> Option<&RemoteKey> {
        self.keys.get(device)
    }
}

impl View for Remote {
    fn extent(&self) -> Extent {
        self.extent
    }

    fn subrange(&self, offset: usize, len: usize) -> Result<Self, OutOfRange> {
        Ok(Self { extent: self.extent.narrow(offset, len)?, keys: self.keys.clone() })
    }
}
