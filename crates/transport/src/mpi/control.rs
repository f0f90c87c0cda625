//! MPI from start to end, and as the control plane, on communicators that carry no measured message.
//!
//! Every wait polls, so that a crowded machine can yield whatever the library would do.

use std::ffi::c_int;
use std::ptr::null_mut;

use super::ffi::{self, Comm, MPI_Request, call};
use crate::abort::or_end_job;
use crate::{Control, ControlPlane, Reduction, Result, failed};

/// It stays on the thread that started MPI.
pub(super) struct MpiPlane {
    comm: Comm,
    _on_one_thread: std::marker::PhantomData<*const ()>,
}

/// Starts MPI, once in a process, and says whether several `threads` may call it.
pub fn start(threads: bool) -> (Box<dyn ControlPlane>, bool) {
    let level = if threads { ffi::thread_multiple() } else { ffi::thread_single() };
    let mut provided = 0;
    assert!(!mpi::environment::is_initialized(), "MPI starts once in a process");
    // SAFETY: MPI has not been started, and the pointer is to a live local.
    or_end_job(unsafe {
        call!(MPI_Init_thread(null_mut(), null_mut(), level, &raw mut provided))
            .and_then(|()| call!(MPI_Comm_set_errhandler(ffi::world(), ffi::errors_return())))
    });
    (MpiPlane::on(duplicate(Comm(ffi::world()))), threads && provided >= level)
}

/// Ends MPI. Whatever calls it afterwards ends the process with the library's message.
pub fn finish(job: Control) {
    drop(job);
    // SAFETY: MPI has been started, since there was a job.
    or_end_job(unsafe { call!(MPI_Finalize()) });
}

fn count(len: usize) -> c_int {
    or_end_job(len.try_into().map_err(|_| failed!("a control message of {len} bytes is too large")))
}

fn duplicate(Comm(comm): Comm) -> Comm {
    let mut copy = comm;
    // SAFETY: the communicator is live, and the pointer is to a live local.
    or_end_job(unsafe { call!(MPI_Comm_dup(comm, &raw mut copy)) });
    Comm(copy)
}

/// Starts an operation and polls it to its end.
fn complete(start: impl FnOnce(*mut MPI_Request) -> Result<()>, idle: &mut dyn FnMut()) {
    let mut request = [ffi::no_request()];
    or_end_job(start(request.as_mut_ptr()));
    poll(&mut request, idle);
}

fn poll(requests: &mut [MPI_Request], idle: &mut dyn FnMut()) {
    // SAFETY: the callers in this file pass requests that they have just started.
    while !or_end_job(unsafe { ffi::test_all(requests, ffi::no_statuses()) }) {
        idle();
    }
}

impl MpiPlane {
    fn on(comm: Comm) -> Box<dyn ControlPlane> {
        Box::new(Self { comm, _on_one_thread: std::marker::PhantomData })
    }

    /// A communicator of the same ranks, for measured messages.
    pub fn duplicate(&self) -> Comm {
        duplicate(self.comm)
    }
}

impl Drop for MpiPlane {
    fn drop(&mut self) {
        // SAFETY: the communicator is live, and no operation is under way on it.
        unsafe { ffi::MPI_Comm_free(&raw mut self.comm.0) };
    }
}

impl ControlPlane for MpiPlane {
    fn place(&self) -> (usize, usize) {
        or_end_job(self.comm.place())
    }

    fn barrier(&self, idle: &mut dyn FnMut()) {
        // SAFETY: the communicator is live.
        complete(|request| unsafe { call!(MPI_Ibarrier(self.comm.0, request)) }, idle);
    }

    fn reduce(&self, values: &mut [u64], reduction: Reduction, idle: &mut dyn FnMut()) {
        let operation = match reduction {
            Reduction::Max => ffi::max(),
            Reduction::Sum => ffi::sum(),
        };
        let own = values.to_vec();
        let (from, to, len) = (own.as_ptr().cast(), values.as_mut_ptr().cast(), count(own.len()));
        // SAFETY: both arrays have `len` words and outlive `complete`.
        let start = |request| unsafe {
            call!(MPI_Iallreduce(from, to, len, ffi::int64(), operation, self.comm.0, request))
        };
        complete(start, idle);
    }

    fn broadcast(&self, root: usize, bytes: &mut Vec<u8>, idle: &mut dyn FnMut()) {
        let mut share = |bytes: &mut [u8]| {
            let (data, len) = (bytes.as_mut_ptr().cast(), count(bytes.len()));
            // SAFETY: the bytes outlive `complete`.
            let start = |request| unsafe {
                call!(MPI_Ibcast(data, len, ffi::byte(), count(root), self.comm.0, request))
            };
            complete(start, idle);
        };
        let mut len = bytes.len().to_le_bytes();
        share(&mut len);
        bytes.resize(usize::from_le_bytes(len), 0);
        share(bytes);
    }

    fn gather(&self, bytes: &[u8], idle: &mut dyn FnMut()) -> Vec<Vec<u8>> {
        let (comm, byte, (rank, size)) = (self.comm.0, ffi::byte(), self.place());
        let (len, mut lens) = (count(bytes.len()), vec![0; if rank == 0 { size } else { 0 }]);
        let (from, to, width) =
            ((&raw const len).cast(), lens.as_mut_ptr().cast(), size_of::<c_int>() as c_int);
        // SAFETY: the root has room for a length from each rank, and all outlive `complete`.
        let start = |request| unsafe {
            call!(MPI_Igather(from, width, byte, to, width, byte, 0, comm, request))
        };
        complete(start, idle);
        let (mut total, mut starts) = (0, vec![]);
        for &len in &lens {
            starts.push(count(total));
            total += len as usize;
        }
        let mut all = vec![0u8; total];
        let (from, to) = (bytes.as_ptr().cast(), all.as_mut_ptr().cast());
        let (each, at) = (lens.as_ptr(), starts.as_ptr());
        // SAFETY: `all` has room for every length at its start, and all outlive `complete`.
        let start = |request| unsafe {
            call!(MPI_Igatherv(from, len, byte, to, each, at, byte, 0, comm, request))
        };
        complete(start, idle);
        starts
            .iter()
            .zip(lens)
            .map(|(&at, len)| all[at as usize..][..len as usize].into())
            .collect()
    }

    fn exchange(&self, outgoing: &[(usize, Vec<u8>)], idle: &mut dyn FnMut()) -> Vec<Vec<u8>> {
        let (comm, byte) = (self.comm.0, ffi::byte());
        let mut sends = vec![ffi::no_request(); outgoing.len()];
        for ((peer, bytes), request) in outgoing.iter().zip(&mut sends) {
            let (data, len, peer) = (bytes.as_ptr().cast(), count(bytes.len()), count(*peer));
            // SAFETY: `outgoing` outlives the wait below.
            or_end_job(unsafe { call!(MPI_Isend(data, len, byte, peer, 0, comm, request)) });
        }
        let receive = |&(peer, _): &(usize, _)| {
            let (peer, mut found, mut status) = (count(peer), 0, ffi::empty_status());
            while found == 0 {
                idle();
                // SAFETY: the pointers are to live locals.
                or_end_job(unsafe {
                    call!(MPI_Iprobe(peer, 0, comm, &raw mut found, &raw mut status))
                });
            }
            let mut bytes = vec![0u8; ffi::len_of(&status)];
            let (data, len) = (bytes.as_mut_ptr().cast(), count(bytes.len()));
            // SAFETY: `bytes` has the message's length and outlives `complete`.
            let start =
                |request| unsafe { call!(MPI_Irecv(data, len, byte, peer, 0, comm, request)) };
            complete(start, idle);
            bytes
        };
        let incoming = outgoing.iter().map(receive).collect();
        poll(&mut sends, idle);
        incoming
    }

    fn split(&self, number: usize) -> Box<dyn ControlPlane> {
        let mut part = self.comm;
        // SAFETY: the communicator is live, and the pointer is to a live local.
        or_end_job(unsafe {
            call!(MPI_Comm_split(self.comm.0, count(number), 0, &raw mut part.0))
        });
        Self::on(part)
    }
}
