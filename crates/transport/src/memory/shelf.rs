//! Where a pool's buffers wait between uses.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The numbers of a store's buffers that nobody has.
#[derive(Default)]
pub(super) struct Shelf {
    stock: Mutex<Stock>,
    returned: Condvar,
}

#[derive(Default)]
pub(super) struct Stock {
    pub numbers: Vec<usize>,
    /// Waking costs a system call, so it is done only when someone waits.
    waiters: usize,
}

impl Shelf {
    #[inline]
    pub fn stock(&self) -> MutexGuard<'_, Stock> {
        self.stock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn take(&self, timeout: Duration) -> Option<usize> {
        let mut stock = self.stock();
        if stock.numbers.is_empty() {
            stock.waiters += 1;
            let empty = |stock: &mut Stock| stock.numbers.is_empty();
            let waited = self.returned.wait_timeout_while(stock, timeout, empty);
            stock = waited.unwrap_or_else(PoisonError::into_inner).0;
            stock.waiters -= 1;
        }
        stock.numbers.pop()
    }

    #[inline]
    pub fn put_back(&self, number: usize) {
        let mut stock = self.stock();
        stock.numbers.push(number);
        if stock.waiters > 0 {
            self.returned.notify_one();
        }
    }
}
