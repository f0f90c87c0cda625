//! MPI as a transport: its options, its communicators, and endpoints on them.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use clap::ValueEnum;

use super::control::MpiPlane;
use super::ffi::{self, Comm};
use super::library::{Described, MpiEndpoint, MpiThread};
use super::post::FIRST_FREE_TAG;
use super::window;
use crate::arena::Arena;
use crate::kind::choices;
use crate::memory::Backing;
use crate::options::{Params, name_of};
use crate::tagged::Capabilities;
use crate::{
    Applies, Capability, Collectives, Connected, Control, Gather, Kind, RemoteMemory, Result,
    Transport, TransportOption, Wiring, failed,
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
    parse: choices::<Communicator>,
    applies: Applies::ToThreads("shared"),
    is_param: true,
};

#[derive(Default)]
struct Mpi {
    arena: Arena,
    /// For each lane of threads, one for messages and one for those that exceed the bound.
    lanes: Vec<[Comm; 2]>,
}

/// How often links have failed. Messages that are still under way keep the tags of their time.
static FAILURES: AtomicU64 = AtomicU64::new(0);

impl Mpi {
    /// Making a communicator may need any pair of ranks, so this uses the one that there is.
    fn connect_in_world(
        &mut self,
        group: &Control,
        members: &[usize],
        wiring: &Wiring,
    ) -> Result<Connected> {
        /// Tags up to 32,767 are valid in every library.
        const SETS_OF_TAGS: u64 = 16_000;
        let is_plain = wiring.threads.len() == 1
            && wiring.scratch == 0
            && wiring.dynamic.is_none()
            && wiring.exposure.is_none();
        let ledgers = group.agree_here(match is_plain {
            true => self.arena.ledgers(wiring),
            false => {
                Err(failed!("a driver that survives dead links has only one thread's messages"))
            }
        })?;
        let mut failures = [FAILURES.load(Relaxed)];
        group.max(&mut failures);
        FAILURES.store(failures[0], Relaxed);
        let first_tag = FIRST_FREE_TAG + 2 * (failures[0] % SETS_OF_TAGS) as c_int;
        let endpoints = MpiEndpoint::all(wiring, ledgers, |_| MpiThread {
            lanes: vec![[Comm(ffi::world()); 2]],
            place: (group.rank, group.size),
            in_world: Some((members.into(), first_tag)),
            window: None,
            target: None,
            described: Described::new(wiring),
        });
        Ok(Connected::new(endpoints, Params::new()))
    }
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
        let Some(plane) = plane.native() else {
            return self.connect_in_world(group, plane.members(), wiring);
        };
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
            in_world: None,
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
        FAILURES.fetch_add(has_failed.into(), Relaxed);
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
