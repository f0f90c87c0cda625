//! Memory that outlives a visit, so that it is not faulted in and registered again each time.

use super::layout::Layout;
use super::{Ledger, Wiring, content};
use crate::Result;
use crate::host::cpus;
use crate::memory::{Backing, Buffer, Domains, Exposed, View};

#[derive(Default)]
pub(crate) struct Arena {
    pub domains: Domains,
    threads: Vec<Option<Buffer>>,
    source: Option<Buffer>,
    region: Option<(Backing, Exposed)>,
}

impl Arena {
    #[cfg(feature = "verbs")]
    pub fn new(domains: Domains) -> Self {
        Self { domains, ..Self::default() }
    }

    /// A ledger for each thread, over memory that is near its CPU.
    pub fn ledgers(&mut self, wiring: &Wiring, yielding: bool) -> Result<Vec<Ledger>> {
        let ledger = |thread| {
            let layout = Layout::new(wiring, thread, true);
            let memory = self.memory(wiring, thread, layout.total)?;
            Ok(Ledger::new(wiring, thread, layout, memory, self.source(wiring)?, yielding))
        };
        (0..wiring.threads.len()).map(ledger).collect()
    }

    /// At least `len` bytes that nothing else is using.
    pub fn memory(&mut self, wiring: &Wiring, thread: usize, len: usize) -> Result<Buffer> {
        self.threads.resize(self.threads.len().max(thread + 1), None);
        let kept = &mut self.threads[thread];
        kept.take_if(|buffer| buffer.len() < len || buffer.as_mut_slice().is_none());
        let buffer = match kept.take() {
            Some(buffer) => buffer,
            None => cpus::on(wiring.cpus.get(thread), || Buffer::new(len, &self.domains))??,
        };
        Ok(kept.insert(buffer).clone())
    }

    /// The region that records are gathered from, if the wiring has one.
    pub fn source(&mut self, wiring: &Wiring) -> Result<Option<Buffer>> {
        let Some(gathering) = wiring.gathering else { return Ok(None) };
        self.source.take_if(|source| source.len() != gathering.region);
        if self.source.is_none() {
            let mut source = Buffer::new(gathering.region, &self.domains)?;
            content::fill_source(0, source.as_mut_slice().expect("new, so not shared"));
            self.source = Some(source);
        }
        Ok(self.source.clone())
    }

    /// The region that this rank lends, if it has one.
    pub fn region(&mut self, wiring: &Wiring) -> Result<Option<Exposed>> {
        let Some(lending) = &wiring.lending else { return Ok(None) };
        let Some(len) = lending.region else { return Ok(None) };
        self.region.take_if(|(backing, region)| *backing != lending.backing || region.len() < len);
        let kept = match self.region.take() {
            Some(kept) => kept,
            None => (lending.backing.clone(), Exposed::new(len, &lending.backing, &self.domains)?),
        };
        Ok(Some(self.region.insert(kept).1.first(len)?))
    }
}
