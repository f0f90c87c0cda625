//! The control plane on MPI's own collectives, which may use any pair of ranks. Its communicator
//! carries no measured message.

use std::ffi::c_int;

use super::ffi::{self, Comm, call};
use super::post::{complete, count};
use crate::abort::or_end_job;
use crate::{ControlPlane, Reduction};

pub(super) struct Native {
    comm: Comm,
    _on_one_thread: std::marker::PhantomData<*const ()>,
}

fn duplicate(Comm(comm): Comm) -> Comm {
    let mut copy = comm;
    // SAFETY: the communicator is live, and the pointer is to a live local.
    or_end_job(unsafe { call!(MPI_Comm_dup(comm, &raw mut copy)) });
    Comm(copy)
}

impl Native {
    fn on(comm: Comm) -> Self {
        Self { comm, _on_one_thread: std::marker::PhantomData }
    }

    pub fn of_world() -> Self {
        Self::on(duplicate(Comm(ffi::world())))
    }

    /// A communicator of the same ranks, for measured messages.
    pub fn duplicate(&self) -> Comm {
        duplicate(self.comm)
    }

    pub fn part(&self, members: &[usize]) -> Self {
        let mut part = self.comm;
        // SAFETY: the communicator is live, and the pointer is to a live local.
        or_end_job(unsafe {
            call!(MPI_Comm_split(self.comm.0, count(members[0]), 0, &raw mut part.0))
        });
        Self::on(part)
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        // SAFETY: the communicator is live, and no operation is under way on it.
        unsafe { ffi::MPI_Comm_free(&raw mut self.comm.0) };
    }
}

impl ControlPlane for Native {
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
        self.comm.exchange(outgoing, |peer| peer, idle)
    }

    fn split(&self, members: &[usize]) -> Box<dyn ControlPlane> {
        Box::new(self.part(members))
    }
}
