//! Remote memory through a one-sided window, in one passive-target epoch for all its life.

use std::ffi::c_int;
use std::sync::Arc;

use super::ffi::{self, Comm, MPI_Aint, MPI_Win, call};
use crate::abort::or_end_job;
use crate::arena::Arena;
use crate::memory::{Backing, Exposed, PAGE, View};
use crate::{Control, Result, Wiring, refused};

/// Dropping it is collective: every rank of the group does so in one order, on its main thread.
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
        or_end_job(freed);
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
    pub start: usize,
    pub len: usize,
}

/// What an endpoint needs for each operation.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub window: MPI_Win,
    pub rank: c_int,
    pub place: Place,
    pub burst: usize,
    pub read_back: bool,
    pub last_offset: usize,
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
    let exposure = wiring.exposure.as_ref().filter(|exposure| exposure.backing == Backing::Heap);
    let len = exposure.and_then(|exposure| exposure.region);
    len.map_or(0, |len| len.saturating_add(2 * PAGE - 1) / PAGE * PAGE)
}

/// Opens a window if the wiring exposes memory. Heap memory comes from MPI, which can then share it
/// with ranks on the same host.
pub(super) fn open(
    control: &Control,
    Comm(comm): Comm,
    wiring: &Wiring,
    arena: &mut Arena,
) -> Result<(Option<Window>, Option<Exposed>)> {
    let Some(exposure) = &wiring.exposure else { return Ok((None, None)) };
    let from_mpi = exposure.backing == Backing::Heap;
    let memory = if from_mpi { None } else { control.agree_here(arena.region(wiring))? };
    let len = exposure.region.unwrap_or(0);
    let mut base = memory.as_ref().map_or(std::ptr::null_mut(), |it| it.buffer().as_ptr());
    let (mut window, info) = (ffi::no_window(), ffi::no_info());
    let padded = allocated_len(wiring);
    // SAFETY: our own memory has `len` bytes and is kept by the handle until the window is freed.
    let created = unsafe {
        let (bytes, to, window) = (padded as MPI_Aint, (&raw mut base).cast(), &raw mut window);
        let allocate = || call!(MPI_Win_allocate(bytes, 1, info, comm, to, window));
        match from_mpi {
            // Open MPI 4.1 crashes on a compare-and-swap within a host in any other window of its own.
            true if exposure.atomics && is_one_node(comm)? => {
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
    or_end_job(unsafe { call!(MPI_Win_lock_all(ffi::MPI_MODE_NOCHECK as c_int, window)) });
    let handle = Arc::new(Handle { window, _memory: memory.clone() });
    let start = if from_mpi { base.addr().wrapping_neg() % PAGE } else { 0 };
    // SAFETY: MPI gave `padded` bytes at `base`, which live until the handle frees the window.
    let region = memory.or_else(|| unsafe {
        exposure.region?;
        base.write_bytes(0, padded);
        Some(Exposed::borrowed(base.add(start), len, Box::new(handle.clone())))
    });
    let peers = wiring.peer_ranks();
    let place = Place { start, len: region.as_ref().map_or(0, View::len) };
    let regions = peers.iter().copied().zip(control.exchange(&peers, |_| place)).collect();
    let burst = wiring.setting("signal_every").unwrap_or(wiring.window).min(wiring.window);
    Ok((Some(Window { handle, regions, burst, read_back: exposure.read_back }), region))
}

/// Whether MPI can share memory among all ranks.
fn is_one_node(comm: ffi::MPI_Comm) -> Result<bool> {
    let (mut node, info) = (comm, ffi::no_info());
    // SAFETY: the communicators are live, and the pointer is to a live local.
    unsafe {
        call!(MPI_Comm_split_type(comm, ffi::RSMPI_COMM_TYPE_SHARED, 0, info, &raw mut node))?;
        let is_whole = Comm(node).place()?.1 == Comm(comm).place()?.1;
        call!(MPI_Comm_free(&raw mut node)).map(|()| is_whole)
    }
}
