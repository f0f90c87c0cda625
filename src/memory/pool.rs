//! Equal buffers that stay registered between uses.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::buffer::Owner;
use super::domain::Allocation;
use super::{Access, Backing, Buffer, CACHE_LINE, Domains, PAGE};
use crate::{Result, refused};

/// Equal buffers under one registration. Clones share them.
///
/// A buffer comes back when its last clone or view is dropped, on any thread.
#[derive(Clone)]
pub struct Pool(Arc<Shelf>);

struct Shelf {
    allocation: Allocation,
    buffer_len: usize,
    stock: Mutex<Stock>,
    returned: Condvar,
}

struct Stock {
    offsets: Vec<usize>,
    /// Waking costs a system call, so it is done only when someone waits.
    waiters: usize,
}

/// One buffer's claim on its part of the pool.
pub(super) struct Loan {
    shelf: Arc<Shelf>,
    offset: usize,
}

impl Pool {
    /// `count` zeroed buffers of `buffer_len` bytes. Those of a page or more are page-aligned.
    pub fn new(count: usize, buffer_len: usize, domains: &Domains) -> Result<Self> {
        let alignment = if buffer_len < PAGE { CACHE_LINE } else { PAGE };
        let stride = buffer_len.max(1).checked_next_multiple_of(alignment);
        let total = stride.and_then(|stride| stride.checked_mul(count)).filter(|&total| total > 0);
        let total = total.ok_or_else(|| {
            refused!("cannot make a pool of {count} buffers of {buffer_len} bytes")
        })?;
        let allocation = Allocation::new(total, &Backing::Heap, Access::Local, domains)?;
        let offsets = (0..total).step_by(total / count).rev().collect();
        let stock = Mutex::new(Stock { offsets, waiters: 0 });
        Ok(Self(Arc::new(Shelf { allocation, buffer_len, stock, returned: Condvar::new() })))
    }

    /// A buffer, once there is one.
    pub fn take(&self) -> Buffer {
        loop {
            if let Some(buffer) = self.take_timeout(Duration::MAX) {
                return buffer;
            }
        }
    }

    /// A buffer, if there is one within `timeout`.
    pub fn take_timeout(&self, timeout: Duration) -> Option<Buffer> {
        let mut stock = self.0.stock();
        if stock.offsets.is_empty() {
            stock.waiters += 1;
            let empty = |stock: &mut Stock| stock.offsets.is_empty();
            let waited = self.0.returned.wait_timeout_while(stock, timeout, empty);
            stock = waited.unwrap_or_else(PoisonError::into_inner).0;
            stock.waiters -= 1;
        }
        let offset = stock.offsets.pop()?;
        drop(stock);
        let loan = Loan { shelf: self.0.clone(), offset };
        Some(Buffer::over(Owner::Pool(loan), offset, self.0.buffer_len))
    }

    /// How many buffers are in the pool now.
    pub fn available(&self) -> usize {
        self.0.stock().offsets.len()
    }
}

impl Shelf {
    fn stock(&self) -> MutexGuard<'_, Stock> {
        self.stock.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Loan {
    pub fn allocation(&self) -> &Allocation {
        &self.shelf.allocation
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut stock = self.shelf.stock();
        stock.offsets.push(self.offset);
        if stock.waiters > 0 {
            self.shelf.returned.notify_one();
        }
    }
}
