//! Records in the source region, which link 0's messages are gathered or copied from.

use super::Ledger;
use crate::memory::{Buffer, View};
use crate::{Error, Result};

/// A record in the ledger's source region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub offset: usize,
    pub len: usize,
}

impl Ledger {
    /// A record's place in the source region, which nothing writes.
    #[inline(always)]
    pub(crate) fn record(&self, span: Span) -> Result<*const u8> {
        let inside = |source: &&Buffer| span.offset.saturating_add(span.len) <= source.len();
        let source = self.source.as_ref().filter(inside).ok_or_else(|| self.misuse(0))?;
        Ok(source.as_ptr().wrapping_add(span.offset))
    }

    /// Copies records into the slot of the `index`-th message of the next window.
    #[inline(always)]
    pub fn pack(&mut self, index: usize, records: &[Span]) -> Result<()> {
        let (sends, len) =
            (self.accounts[0].sends, records.iter().fold(0, |sum, it| it.len.saturating_add(sum)));
        if len > self.size || index >= sends.count || sends.posted + self.ring.in_flight > 0 {
            return Err(self.misuse(0));
        }
        records.iter().try_fold(self.slot(sends, index), |to, &span| {
            // SAFETY: the record is in the source, the records fit the slot, and no send is posted.
            unsafe { to.copy_from_nonoverlapping(self.record(span)?, span.len) };
            Ok::<_, Error>(to.wrapping_add(span.len))
        })?;
        Ok(())
    }
}
