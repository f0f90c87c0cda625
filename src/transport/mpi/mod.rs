//! MPI: the control plane of every run, and a transport.

mod collective;
mod control;
mod ffi;
mod gather;
mod library;
mod version;
mod window;

use std::sync::Arc;

pub use collective::Call;
pub(crate) use collective::Shaped;
pub(crate) use control::{Control, Scope};
pub(crate) use version::check_library;

use super::arena::Arena;
use super::tagged::TaggedEndpoint;
use super::{AnyEndpoint, Capability, Communicator, Connected, Kind, Transport, Wiring};
use crate::Result;
use crate::record::Params;
use ffi::Comm;
use gather::Described;
use library::MpiThread;

pub(crate) type MpiEndpoint = TaggedEndpoint<MpiThread>;

pub(super) const KIND: Kind = Kind {
    name: "mpi",
    capabilities: &[
        Capability::Messaging,
        Capability::Matching,
        Capability::RemoteMemory,
        Capability::Gather,
        Capability::Collectives,
        Capability::Communicators,
    ],
    admit: |wiring| wiring.fits("MPI's", i32::MAX as u64),
    options: |command| command,
    prepare: || (),
    abandon: || (),
    start: |_| Ok(Box::new(Mpi::default())),
};

#[derive(Default)]
struct Mpi {
    arena: Arena,
    /// For each lane of threads, one for messages and one for those that exceed the bound.
    lanes: Vec<[Comm; 2]>,
}

/// A long plan would otherwise use up the library's communicators.
impl Drop for Mpi {
    fn drop(&mut self) {
        for Comm(comm) in self.lanes.as_flattened_mut() {
            // SAFETY: the visits that used it are over, and MPI ends after the transports.
            unsafe { ffi::MPI_Comm_free(comm) };
        }
    }
}

impl Transport for Mpi {
    fn shared_footprint(&self, wiring: &Wiring) -> u64 {
        window::allocated_len(wiring) as u64
    }

    fn connect(&mut self, control: &Control, wiring: &Wiring) -> Result<Connected> {
        let mut lanes = [wiring.threads.len() as u64];
        match wiring.communicator {
            Communicator::Shared => lanes = [1],
            Communicator::PerThread => control.max(Scope::Job, &mut lanes),
        }
        while self.lanes.len() < lanes[0] as usize {
            self.lanes.push([(); 2].map(|()| control.duplicate()));
        }
        let ledgers = control.agree_here(self.arena.ledgers(wiring, control.is_yielding()))?;
        let (window, region) = window::open(control, self.lanes[0][0], wiring, &mut self.arena)?;
        let window = window.map(Arc::new);
        let endpoints = MpiEndpoint::all(wiring, ledgers, |thread| MpiThread {
            lanes: self.lanes[..lanes[0] as usize].to_vec(),
            target: wiring.threads[thread]
                .first()
                .and_then(|peer| window.as_ref()?.target(peer.rank)),
            window: window.clone(),
            described: Described::new(wiring),
        });
        let endpoints = endpoints.into_iter().map(Box::new).map(AnyEndpoint::Mpi);
        let mut resolved = Params::new();
        if wiring.gathering.is_some_and(|gathering| gathering.records.is_some()) {
            resolved.insert("gather".into(), "derived datatype, which MPI may pack".into());
        }
        let domains = self.arena.domains.clone();
        Ok(Connected { endpoints: endpoints.collect(), region, domains, resolved })
    }
}
