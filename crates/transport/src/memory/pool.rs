//! Equal buffers that stay registered between uses.

use std::sync::Arc;
use std::time::Duration;

use super::buffer::Store;
use super::domain::Allocation;
use super::{Access, Backing, Buffer, Domains, stride};
use crate::{Result, refused};

/// Equal buffers under one registration. Clones share them.
///
/// A buffer comes back when its last clone or view is dropped, on any thread.
#[derive(Clone)]
pub struct Pool {
    store: Arc<Store>,
    stride: usize,
    buffer_len: usize,
}

impl Pool {
    /// `count` zeroed buffers of `buffer_len` bytes. Those of a page or more are page-aligned.
    pub fn new(count: usize, buffer_len: usize, domains: &Domains) -> Result<Self> {
        Self::backed_by(count, buffer_len, &Backing::Heap, domains)
    }

    /// The same, on the heap or in huge pages.
    pub fn backed_by(
        count: usize,
        buffer_len: usize,
        backing: &Backing,
        domains: &Domains,
    ) -> Result<Self> {
        let total = stride(buffer_len).and_then(|it| it.checked_mul(count)).filter(|&it| it > 0);
        let total = total.ok_or_else(|| {
            refused!("cannot make a pool of {count} buffers of {buffer_len} bytes")
        })?;
        let store = Store::new(Allocation::new(total, backing, Access::Local, domains)?, count);
        store.shelf.stock().numbers.extend((0..count).rev());
        Ok(Self { store, stride: total / count, buffer_len })
    }

    /// A buffer, once there is one.
    #[inline]
    pub fn take(&self) -> Buffer {
        loop {
            if let Some(buffer) = self.take_timeout(Duration::MAX) {
                return buffer;
            }
        }
    }

    /// A buffer, if there is one within `timeout`.
    #[inline]
    pub fn take_timeout(&self, timeout: Duration) -> Option<Buffer> {
        let number = self.store.shelf.take(timeout)?;
        Some(Buffer::first_view(self.store.clone(), number, number * self.stride, self.buffer_len))
    }

    /// How many buffers are in the pool now.
    pub fn available(&self) -> usize {
        self.store.shelf.stock().numbers.len()
    }
}
