//! Memory that outlives a visit, so that it is not faulted in and registered again each time.

use std::cell::Cell;

use super::layout::Layout;
use super::{Ledger, Wiring, content};
use crate::Result;
use crate::affinity;
use crate::memory::{Backing, Buffer, Domains, Exposed, MappingKind, View};

thread_local! {
    /// The first thread's unregistered memory from the last arena, for the next step's.
    static SPARE: Cell<Option<Buffer>> = const { Cell::new(None) };
}
const LARGEST_SPARE: usize = 32 << 20;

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
        Self { domains, threads: vec![], source: None, region: None }
    }

    /// A ledger for each thread, over memory that is near its CPU.
    pub fn ledgers(&mut self, wiring: &Wiring) -> Result<Vec<Ledger>> {
        let ledger = |thread| {
            let layout = Layout::new(wiring, thread);
            let memory = self.memory(wiring, thread, layout.total)?;
            Ok(Ledger::new(wiring, thread, layout, memory, self.source(wiring)?))
        };
        (0..wiring.threads.len()).map(ledger).collect()
    }

    /// At least `len` bytes that nothing else is using.
    pub fn memory(&mut self, wiring: &Wiring, thread: usize, len: usize) -> Result<Buffer> {
        let allocate = || {
            affinity::on(wiring.cpus.get(thread), || {
                Buffer::backed_by(len, &wiring.backing, &self.domains)
            })?
        };
        if wiring.is_kept {
            return allocate();
        }
        self.threads.resize(self.threads.len().max(thread + 1), None);
        let kept = &mut self.threads[thread];
        if kept.is_none()
            && thread == 0
            && self.domains.is_empty()
            && wiring.backing == Backing::Heap
        {
            *kept = SPARE.take();
        }
        kept.take_if(|buffer| buffer.len() < len || buffer.as_mut_slice().is_none());
        let buffer = kept.take().map_or_else(allocate, Ok)?;
        Ok(kept.insert(buffer).clone())
    }

    /// The region that records are gathered from, if the wiring has one.
    pub fn source(&mut self, wiring: &Wiring) -> Result<Option<Buffer>> {
        let Some(gathering) = wiring.gathering else { return Ok(None) };
        self.source.take_if(|source| source.len() != gathering.region);
        if self.source.is_none() {
            let mut source = Buffer::backed_by(gathering.region, &wiring.backing, &self.domains)?;
            content::fill_source(0, source.as_mut_slice().expect("new, so not shared"));
            self.source = Some(source);
        }
        Ok(self.source.clone())
    }

    /// The region that this rank exposes, if it has one.
    pub fn region(&mut self, wiring: &Wiring) -> Result<Option<Exposed>> {
        let Some(exposure) = &wiring.exposure else { return Ok(None) };
        let Some(len) = exposure.region else { return Ok(None) };
        self.region.take_if(|(backing, region)| *backing != exposure.backing || region.len() < len);
        let kept = match self.region.take() {
            Some(kept) => kept,
            None => {
                (exposure.backing.clone(), Exposed::new(len, &exposure.backing, &self.domains)?)
            }
        };
        Ok(Some(self.region.insert(kept).1.first(len)?))
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        let first = self.threads.first_mut().and_then(Option::take);
        let is_plain = |it: &Buffer| self.domains.is_empty() && it.kind() == MappingKind::Heap;
        if let Some(first) = first.filter(|it| is_plain(it) && it.len() <= LARGEST_SPARE) {
            SPARE.set(Some(first));
        }
    }
}
