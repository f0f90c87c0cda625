//! MPI as a transport: its options, its communicators, and endpoints on them.

use std::sync::Arc;

use clap::ValueEnum;

use super::control::MpiPlane;
use super::ffi::{self, Comm};
use super::library::{Described, MpiEndpoint, MpiThread};
use super::window;
use crate::arena::Arena;
use crate::memory::Backing;
use crate::options::{List, Params, name_of};
use crate::tagged::Capabilities;
use crate::{
    Applies, Capability, Collectives, Connected, Control, Gather, Kind, RemoteMemory, Result,
    Transport, TransportOption, Wiring,
};

pub(crate) const KIND: Kind = Kind {
    name: "mpi",
    capabilities: &[
        Capability::Messaging,
        Capability::Matching,
        Capability::RemoteMemory,
        Capability::Atomics,
        Capability::Gather,
        Capability::Collectives,
    ],
    options: &[
        COMMUNICATOR,
        TransportOption { applies: Applies::ToOperations, ..TransportOption::SIGNAL_EVERY },
    ],
    largest_message: i32::MAX as u64,
    calls_mpi: true,
    prepare: || (),
    abandon: || (),
    start: |_, _| Ok(Box::new(Mpi::default())),
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Communicator {
    Shared,
    PerThread,
}

const COMMUNICATOR: TransportOption = TransportOption {
    name: "communicator",
    value_name: "shared,per-thread",
    help: "Whether threads share an MPI communicator [default: shared]",
    parse: |text| {
        Ok(text.parse::<List<Communicator>>()?.iter().map(|it| name_of(&it).into()).collect())
    },
    applies: Applies::ToThreads("shared"),
    is_param: true,
};

#[derive(Default)]
struct Mpi {
    arena: Arena,
    /// For each lane of threads, one for messages and one for those that exceed the bound.
    lanes: Vec<[Comm; 2]>,
}

impl Transport for Mpi {
    fn shared_footprint(&self, wiring: &Wiring) -> u64 {
        window::allocated_len(wiring) as u64
    }

    /// Only a window takes time to make.
    fn kept_footprint(&self, wiring: &Wiring, _: u64) -> Option<u64> {
        let exposure = wiring.exposure.as_ref()?;
        (exposure.backing == Backing::Heap).then(|| self.footprint(wiring))
    }

    fn connect(&mut self, group: &Control, wiring: &Wiring) -> Result<Connected> {
        let (plane, mut lanes) = (group.plane::<MpiPlane>()?, [1]);
        if wiring.setting(COMMUNICATOR.name) == Some(name_of(&Communicator::PerThread)) {
            lanes = [wiring.threads.len() as u64];
            group.max(&mut lanes);
        }
        while self.lanes.len() < lanes[0] as usize {
            self.lanes.push([(); 2].map(|()| plane.duplicate()));
            // Each one is progress for the watchdog.
            group.barrier(|| ());
        }
        let mut ledgers = group.agree_here(self.arena.ledgers(wiring))?;
        let (window, region) = window::open(group, self.lanes[0][0], wiring, &mut self.arena)?;
        ledgers.iter_mut().for_each(|ledger| ledger.region = region.clone());
        let (window, place) = (window.map(Arc::new), self.lanes[0][0].place()?);
        let endpoints = MpiEndpoint::all(wiring, ledgers, |thread| MpiThread {
            lanes: self.lanes[..lanes[0] as usize].to_vec(),
            place,
            target: wiring.threads[thread]
                .first()
                .and_then(|peer| window.as_ref()?.target(peer.rank)),
            window: window.clone(),
            described: Described::new(wiring),
        });
        let mut resolved = Params::new();
        if wiring.gathering.is_some_and(|gathering| gathering.records.is_some()) {
            resolved.insert("gather".into(), "derived datatype, which MPI may pack".into());
        }
        Ok(Connected::new(endpoints, resolved))
    }

    /// A long plan would otherwise use up the library's communicators. One with messages under way
    /// is never freed, so that no later one gets its context.
    fn leave_group(&mut self, has_failed: bool) {
        for Comm(mut comm) in self.lanes.drain(..).flatten().filter(|_| !has_failed) {
            // SAFETY: the communicator is live, and the endpoints that used it are gone.
            unsafe { ffi::MPI_Comm_free(&raw mut comm) };
        }
    }
}

impl Capabilities for MpiThread {
    #[inline(always)]
    fn remote_memory(endpoint: &mut MpiEndpoint) -> Result<&mut impl RemoteMemory> {
        Ok(endpoint)
    }

    #[inline(always)]
    fn gather(endpoint: &mut MpiEndpoint) -> Result<&mut impl Gather> {
        Ok(endpoint)
    }

    #[inline(always)]
    fn collectives(endpoint: &mut MpiEndpoint) -> Result<&mut impl Collectives> {
        Ok(endpoint)
    }
}
