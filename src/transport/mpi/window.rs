//! Remote memory through a one-sided window, in one passive-target epoch for the whole visit.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use super::Control;
use super::MpiEndpoint;
use super::ffi::{self, Comm, MPI_Aint, MPI_Win, call};
use crate::memory::{Backing, Exposed, PAGE, View};
use crate::transport::arena::Arena;
use crate::transport::{Operation, RemoteMemory, Request, Wiring};
use crate::{Result, failed, refused};

/// Dropping it is collective: every rank does so at the end of the visit, on its main thread.
struct Handle {
    window: MPI_Win,
    _memory: Option<Exposed>,
}

// SAFETY: as for `TaggedEndpoint`.
unsafe impl Send for Handle {}
// SAFETY: MPI allows concurrent operations on a window under MPI_THREAD_MULTIPLE.
unsafe impl Sync for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the window is live and locked, and this was its last user.
        let freed = unsafe {
            call!(MPI_Win_unlock_all(self.window)).and(call!(MPI_Win_free(&raw mut self.window)))
        };
        freed.unwrap_or_else(|error| error.raise());
    }
}

pub(super) struct Window {
    handle: Arc<Handle>,
    /// Each peer's rank, and where its region is in its part of the window.
    regions: Vec<(usize, Place)>,
    burst: usize,
    read_back: bool,
}

#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Place {
    start: usize,
    len: usize,
}

/// What an endpoint needs for each operation.
#[derive(Clone, Copy)]
pub(super) struct Target {
    window: MPI_Win,
    rank: c_int,
    place: Place,
    burst: usize,
    read_back: bool,
    last_offset: usize,
}

impl Window {
    /// Orders this rank's own loads and stores with what peers do through the window.
    pub fn synchronise(&self) -> Result<()> {
        // SAFETY: the window is live, and in an epoch.
        unsafe { call!(MPI_Win_sync(self.handle.window)) }
    }

    pub fn target(&self, rank: usize) -> Option<Target> {
        let &(_, place) = self.regions.iter().find(|(peer, _)| *peer == rank)?;
        let Self { burst, read_back, .. } = *self;
        let (window, rank) = (self.handle.window, rank as c_int);
        Some(Target { window, rank, place, burst, read_back, last_offset: 0 })
    }
}

/// The bytes to ask MPI for: a page more than the region, since it aligns them less than that.
pub(super) fn allocated_len(wiring: &Wiring) -> usize {
    let lending = wiring.lending.as_ref().filter(|lending| lending.backing == Backing::Heap);
    let len = lending.and_then(|lending| lending.region);
    len.map_or(0, |len| len.saturating_add(2 * PAGE - 1) / PAGE * PAGE)
}

/// Opens a window if the wiring lends memory. Heap memory comes from MPI, which can then share it
/// with ranks on the same host.
pub(super) fn open(
    control: &Control,
    Comm(comm): Comm,
    wiring: &Wiring,
    arena: &mut Arena,
) -> Result<(Option<Window>, Option<Exposed>)> {
    let Some(lending) = &wiring.lending else { return Ok((None, None)) };
    let from_mpi = lending.backing == Backing::Heap;
    let memory = if from_mpi { None } else { control.agree_here(arena.region(wiring))? };
    let len = lending.region.unwrap_or(0);
    let mut base = memory.as_ref().map_or(std::ptr::null_mut(), |it| it.buffer().as_ptr());
    let (mut window, info) = (ffi::no_window(), ffi::no_info());
    let padded = allocated_len(wiring);
    // SAFETY: our own memory has `len` bytes and is kept by the handle until the window is freed.
    let created = unsafe {
        let (bytes, to, window) = (padded as MPI_Aint, (&raw mut base).cast(), &raw mut window);
        let allocate = || call!(MPI_Win_allocate(bytes, 1, info, comm, to, window));
        match from_mpi {
            // Open MPI 4.1 crashes on a compare-and-swap within a host in any other window of its own.
            true if lending.atomics && is_one_node(comm)? => {
                call!(MPI_Win_allocate_shared(bytes, 1, info, comm, to, window))
                    .or_else(|_| allocate())
            }
            true => allocate(),
            false => call!(MPI_Win_create(base.cast(), len as MPI_Aint, 1, info, comm, window)),
        }
        .and_then(|()| call!(MPI_Win_set_errhandler(*window, ffi::errors_return())))
    };
    control.agree(created.map_err(|why| {
        refused!(
            "MPI cannot make a one-sided window here ({why}). Between hosts over TCP, Open MPI \
             needs `mpirun --mca osc pt2pt`, and then takes no --threads; on one host, the region \
             must fit in /dev/shm"
        )
    }))?;
    // SAFETY: the window is live, and nobody takes an exclusive lock on it.
    unsafe { call!(MPI_Win_lock_all(ffi::MPI_MODE_NOCHECK as c_int, window)) }
        .unwrap_or_else(|error| error.raise());
    let handle = Arc::new(Handle { window, _memory: memory.clone() });
    let start = if from_mpi { base.addr().wrapping_neg() % PAGE } else { 0 };
    // SAFETY: MPI gave `padded` bytes at `base`, which live until the handle frees the window.
    let region = memory.or_else(|| unsafe {
        lending.region?;
        base.write_bytes(0, padded);
        Some(Exposed::borrowed(base.add(start), len, Box::new(handle.clone())))
    });
    let peers = wiring.peer_ranks();
    let place = Place { start, len: region.as_ref().map_or(0, View::len) };
    let regions = peers.iter().copied().zip(control.exchange(&peers, |_| place)).collect();
    let burst = wiring.signal_every.unwrap_or(wiring.window).min(wiring.window);
    Ok((Some(Window { handle, regions, burst, read_back: lending.read_back }), region))
}

/// Whether MPI can share memory among all ranks.
fn is_one_node(comm: ffi::MPI_Comm) -> Result<bool> {
    let (mut node, mut sizes) = (comm, [0; 2]);
    // SAFETY: the communicators are live, and the pointers are to live locals.
    unsafe {
        call!(MPI_Comm_split_type(
            comm,
            ffi::RSMPI_COMM_TYPE_SHARED,
            0,
            ffi::no_info(),
            &raw mut node
        ))?;
        call!(MPI_Comm_size(comm, &raw mut sizes[0]))?;
        call!(MPI_Comm_size(node, &raw mut sizes[1]))?;
        call!(MPI_Comm_free(&raw mut node))?;
    }
    Ok(sizes[0] == sizes[1])
}

impl MpiEndpoint {
    #[inline(always)]
    fn target(&self) -> Result<Target> {
        self.library.target.ok_or_else(|| failed!("this thread has no peer that lends memory"))
    }

    /// Calls `start` with each request's slot, displacement and expected value.
    #[inline(always)]
    fn each(
        &mut self,
        requests: impl ExactSizeIterator<Item = Request>,
        start: impl Fn(*mut c_void, MPI_Aint, u64) -> Result<()>,
    ) -> Result<()> {
        let (Target { place, .. }, size) = (self.target()?, self.ledger.size());
        let (mut next_slot, mut last_offset) =
            (self.ledger.take_operation_slots(requests.len())?, 0);
        for Request { offset, expected } in requests {
            if offset + size > place.len {
                return Err(failed!("an operation is outside the target's region"));
            }
            start(next_slot().cast(), (place.start + offset) as MPI_Aint, expected)?;
            last_offset = offset;
        }
        self.library.target.iter_mut().for_each(|target| target.last_offset = last_offset);
        Ok(())
    }
}

impl RemoteMemory for MpiEndpoint {
    fn region_len(&self) -> usize {
        self.library.target.map_or(0, |target| target.place.len)
    }

    /// A flush completes everything, so there is one burst in flight at a time.
    #[inline(always)]
    fn room(&self) -> usize {
        self.library.target.map_or(0, |target| target.burst) - self.ledger.operations_in_flight()
    }

    #[inline(always)]
    fn post_operations(
        &mut self,
        operation: Operation,
        requests: impl ExactSizeIterator<Item = Request>,
        _last: bool,
    ) -> Result<()> {
        let Target { window, rank, .. } = self.target()?;
        let (len, byte, word) = (self.ledger.size() as c_int, ffi::byte(), ffi::uint64());
        static ONE: u64 = 1;
        // A swap's operands stay beside its result: slots are at least a cache line.
        let operands = |slot: *mut c_void, new: u64, old: u64| {
            let words = slot.cast::<u64>();
            // SAFETY: the slot is aligned, has room, and is not in flight.
            unsafe { words.add(1).cast::<[u64; 2]>().write([new, old]) };
            [1, 2].map(|index| words.wrapping_add(index).cast::<c_void>())
        };
        // SAFETY: each slot has `len` bytes and stays taken until a flush; the ledger's slots
        // rotate for atomics. Each range is in the target's region.
        unsafe {
            match operation {
                Operation::Write => self.each(requests, |slot, at, _| {
                    call!(MPI_Put(slot, len, byte, rank, at, len, byte, window))
                }),
                Operation::Read => self.each(requests, |slot, at, _| {
                    call!(MPI_Get(slot, len, byte, rank, at, len, byte, window))
                }),
                Operation::CompareSwap => self.each(requests, |slot, at, expected| {
                    let [new, old] = operands(slot, expected + 1, expected);
                    call!(MPI_Compare_and_swap(new, old, slot, word, rank, at, window))
                }),
                Operation::FetchAdd => self.each(requests, |slot, at, _| {
                    call!(MPI_Fetch_and_op(
                        (&raw const ONE).cast(),
                        slot,
                        word,
                        rank,
                        at,
                        ffi::sum(),
                        window
                    ))
                }),
            }
        }
    }

    #[inline(always)]
    fn reap_operations(&mut self) -> Result<usize> {
        let Target { window, rank, place, read_back, last_offset, .. } = self.target()?;
        let (count, [_, signal]) = (self.ledger.operations_in_flight(), self.ledger.signals());
        self.ledger.waiting(0);
        // SAFETY: a flush completes every operation of this rank on the target, at both ends.
        unsafe {
            call!(MPI_Win_flush(rank, window))?;
            if read_back {
                let (at, len) =
                    ((place.start + last_offset) as MPI_Aint, self.ledger.size().min(1) as c_int);
                call!(MPI_Get(
                    signal.cast(),
                    len,
                    ffi::byte(),
                    rank,
                    at,
                    len,
                    ffi::byte(),
                    window
                ))?;
                call!(MPI_Win_flush(rank, window))?;
            }
            self.ledger.operations_completed(count);
        }
        Ok(count)
    }
}
