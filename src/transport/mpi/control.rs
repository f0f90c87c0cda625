//! The control plane: agreement among ranks, on communicators that carry no measured message.
//!
//! Every wait polls, so that a crowded machine can yield whatever the library would do. An error
//! here cannot be shared with the other ranks, so it is raised.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::null_mut;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ffi::{self, Comm, MPI_Op, MPI_Request, call};
use crate::transport::Pulse;
use crate::{Error, Result, failed, units};

/// The ranks that take part in an operation.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    Job,
    /// Those under one kernel, which share CPUs, memory and a clock.
    Machine,
}

/// MPI, from start to end. It stays on the thread that started it.
pub(crate) struct Control {
    job: Comm,
    machine: Comm,
    pub rank: usize,
    pub size: usize,
    pub host: String,
    pub asked_for_threads: bool,
    /// Whether MPI_THREAD_MULTIPLE was asked for and given.
    pub uses_threads: bool,
    yielding: Cell<bool>,
    pulse: Pulse,
}

fn or_raise<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| error.raise())
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    or_raise(
        postcard::from_bytes(bytes).map_err(|why| failed!("a control message is damaged: {why}")),
    )
}

fn count(len: usize) -> c_int {
    or_raise(len.try_into().map_err(|_| failed!("a control message of {len} bytes is too large")))
}

impl Control {
    /// Starts MPI, once in a process.
    pub fn start(threads: bool, host: String, pulse: Pulse) -> Self {
        let level = if threads { ffi::thread_multiple() } else { ffi::thread_single() };
        let (mut provided, mut rank, mut size, mut job) = (0, 0, 0, ffi::world());
        assert!(!mpi::environment::is_initialized(), "MPI starts once in a process");
        // SAFETY: MPI has not been started, and every pointer is to a live local.
        or_raise((|| unsafe {
            call!(MPI_Init_thread(null_mut(), null_mut(), level, &raw mut provided))?;
            call!(MPI_Comm_set_errhandler(ffi::world(), ffi::errors_return()))?;
            call!(MPI_Comm_dup(ffi::world(), &raw mut job))?;
            call!(MPI_Comm_rank(job, &raw mut rank))?;
            call!(MPI_Comm_size(job, &raw mut size))
        })());
        let (rank, size, job) = (rank as usize, size as usize, Comm(job));
        let (asked_for_threads, uses_threads) = (threads, threads && provided >= level);
        Self {
            job,
            machine: job,
            rank,
            size,
            host,
            asked_for_threads,
            uses_threads,
            yielding: true.into(),
            pulse,
        }
    }

    pub fn finish(self) {
        // SAFETY: `self` is consumed, and everything else that calls MPI borrows it or is gone.
        or_raise(unsafe { call!(MPI_Finalize()) });
    }

    /// The library's name and version.
    pub fn library() -> String {
        let text = mpi::environment::library_version().unwrap_or_default();
        let first = text.split([',', '\n', '\0']).next().unwrap_or_default();
        first.split_whitespace().filter(|&word| word != "Version:").collect::<Vec<_>>().join(" ")
    }

    /// Puts this rank in [`Scope::Machine`] with those that give the same number.
    pub fn join_machine(&mut self, machine: usize) {
        let (color, key) = (count(machine), count(self.rank));
        // SAFETY: the communicator is live, and the pointer is to a field.
        or_raise(unsafe { call!(MPI_Comm_split(self.job.0, color, key, &raw mut self.machine.0)) });
    }

    pub(super) fn duplicate(&self) -> Comm {
        let mut copy = self.job;
        // SAFETY: the communicator is live, and the pointer is to a live local.
        or_raise(unsafe { call!(MPI_Comm_dup(self.job.0, &raw mut copy.0)) });
        self.pulse.end_wait();
        copy
    }

    pub fn set_yielding(&self, yielding: bool) {
        self.yielding.set(yielding);
    }

    pub fn is_yielding(&self) -> bool {
        self.yielding.get()
    }

    pub fn relax(&self) {
        if self.is_yielding() {
            std::thread::yield_now();
        }
    }

    fn comm(&self, scope: Scope) -> ffi::MPI_Comm {
        match scope {
            Scope::Job => self.job.0,
            Scope::Machine => self.machine.0,
        }
    }

    /// Starts an operation and polls it to its end.
    fn complete(&self, start: impl FnOnce(*mut MPI_Request) -> Result<()>, idle: impl FnMut()) {
        let mut request = [ffi::no_request()];
        or_raise(start(request.as_mut_ptr()));
        self.poll(&mut request, idle);
    }

    fn poll(&self, requests: &mut [MPI_Request], mut idle: impl FnMut()) {
        // SAFETY: the callers in this file pass requests that they have just started.
        while !or_raise(unsafe { ffi::test_all(requests, ffi::no_statuses()) }) {
            idle();
            self.relax();
        }
        self.pulse.end_wait();
    }

    /// Waits for all ranks, calling `idle` meanwhile.
    pub fn barrier(&self, idle: impl FnMut()) {
        // SAFETY: the communicator is live.
        self.complete(|request| unsafe { call!(MPI_Ibarrier(self.job.0, request)) }, idle);
    }

    /// Values must be below 2^63: several libraries get the unsigned maximum wrong.
    pub fn max(&self, scope: Scope, values: &mut [u64]) {
        self.reduce(scope, values, ffi::max(), || ());
    }

    /// The job's greatest of each figure, none of which is negative.
    pub fn greatest<const N: usize>(&self, figures: [f64; N]) -> [f64; N] {
        // Such numbers are in the order of their bits.
        let mut bits = figures.map(|figure| figure.abs().to_bits());
        self.max(Scope::Job, &mut bits);
        bits.map(f64::from_bits)
    }

    /// Waits for all ranks, calling `idle` meanwhile, and says whether `flag` holds on any.
    pub fn any(&self, flag: bool, idle: impl FnMut()) -> bool {
        let mut flag = [flag.into()];
        self.reduce(Scope::Job, &mut flag, ffi::max(), idle);
        flag[0] > 0
    }

    pub fn sum(&self, scope: Scope, values: &mut [u64]) {
        self.reduce(scope, values, ffi::sum(), || ());
    }

    fn reduce(&self, scope: Scope, values: &mut [u64], operation: MPI_Op, idle: impl FnMut()) {
        let own = values.to_vec();
        let (from, to, len) = (own.as_ptr().cast(), values.as_mut_ptr().cast(), count(own.len()));
        // SAFETY: both arrays have `len` words and outlive `complete`.
        let start = |request| unsafe {
            call!(MPI_Iallreduce(from, to, len, ffi::int64(), operation, self.comm(scope), request))
        };
        self.complete(start, idle);
    }

    /// The value that `root` makes, on every rank.
    pub fn broadcast<T: Serialize + DeserializeOwned>(
        &self,
        root: usize,
        make: impl FnOnce() -> T,
    ) -> T {
        self.broadcast_in(Scope::Job, root, (self.rank == root).then(|| encode(&make())))
    }

    fn broadcast_in<T: DeserializeOwned>(
        &self,
        scope: Scope,
        root: usize,
        bytes: Option<Vec<u8>>,
    ) -> T {
        let share = |bytes: &mut [u8]| {
            let (data, len, comm) =
                (bytes.as_mut_ptr().cast(), count(bytes.len()), self.comm(scope));
            // SAFETY: the bytes outlive `complete`.
            let start = |request| unsafe {
                call!(MPI_Ibcast(data, len, ffi::byte(), count(root), comm, request))
            };
            self.complete(start, || ());
        };
        let mut bytes = bytes.unwrap_or_default();
        let mut len = bytes.len().to_le_bytes();
        share(&mut len);
        bytes.resize(usize::from_le_bytes(len), 0);
        share(&mut bytes);
        decode(&bytes)
    }

    /// Every rank's value in order of rank, at the scope's first rank; nothing at the others.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, scope: Scope, value: &T) -> Vec<T> {
        let (comm, byte, (place, ranks)) = (self.comm(scope), ffi::byte(), self.place_in(scope));
        let bytes = encode(value);
        let len = count(bytes.len());
        let mut lens: Vec<c_int> = vec![0; if place == 0 { ranks } else { 0 }];
        let (from, to, width) =
            ((&raw const len).cast(), lens.as_mut_ptr().cast(), size_of::<c_int>() as c_int);
        // SAFETY: the root has room for a length from each rank, and all outlive `complete`.
        self.complete(
            |request| unsafe {
                call!(MPI_Igather(from, width, byte, to, width, byte, 0, comm, request))
            },
            || (),
        );
        let mut total = 0;
        let mut starts = vec![];
        for &len in &lens {
            starts.push(count(total));
            total += len as usize;
        }
        let mut all = vec![0u8; total];
        let (from, to) = (bytes.as_ptr().cast(), all.as_mut_ptr().cast());
        // SAFETY: `all` has room for every length at its start, and all outlive `complete`.
        let start = |request| unsafe {
            call!(MPI_Igatherv(
                from,
                len,
                byte,
                to,
                lens.as_ptr(),
                starts.as_ptr(),
                byte,
                0,
                comm,
                request
            ))
        };
        self.complete(start, || ());
        starts.iter().map(|&start| decode(&all[start as usize..])).collect()
    }

    /// Every rank's value in order of rank, at every rank.
    pub fn all_gather<T: Serialize + DeserializeOwned>(&self, scope: Scope, value: &T) -> Vec<T> {
        let all = self.gather(scope, value);
        self.broadcast_in(scope, 0, (!all.is_empty()).then(|| encode(&all)))
    }

    /// This rank's place in the scope, and how many are in it.
    pub fn place_in(&self, scope: Scope) -> (usize, usize) {
        let (mut place, mut size) = (0, 0);
        // SAFETY: the communicator is live, and the pointers are to live locals.
        or_raise(unsafe {
            call!(MPI_Comm_rank(self.comm(scope), &raw mut place))
                .and(call!(MPI_Comm_size(self.comm(scope), &raw mut size)))
        });
        (place as usize, size as usize)
    }

    /// Swaps a value with each of `peers`, which must do the same with this rank.
    pub fn exchange<T: Serialize + DeserializeOwned>(
        &self,
        peers: &[usize],
        make: impl Fn(usize) -> T,
    ) -> Vec<T> {
        let outgoing: Vec<_> = peers.iter().map(|&peer| encode(&make(peer))).collect();
        let (comm, byte) = (self.job.0, ffi::byte());
        let mut sends = vec![ffi::no_request(); peers.len()];
        for ((&peer, bytes), request) in peers.iter().zip(&outgoing).zip(&mut sends) {
            let (data, len) = (bytes.as_ptr().cast(), count(bytes.len()));
            // SAFETY: `outgoing` outlives the wait below.
            or_raise(unsafe { call!(MPI_Isend(data, len, byte, count(peer), 0, comm, request)) });
        }
        let receive = |&peer: &usize| {
            let (peer, mut found, mut status) = (count(peer), 0, ffi::empty_status());
            while found == 0 {
                self.relax();
                // SAFETY: the pointers are to live locals.
                or_raise(unsafe {
                    call!(MPI_Iprobe(peer, 0, comm, &raw mut found, &raw mut status))
                });
            }
            let mut bytes = vec![0u8; ffi::len_of(&status)];
            let (data, len) = (bytes.as_mut_ptr().cast(), count(bytes.len()));
            // SAFETY: `bytes` has the message's length and outlives `complete`.
            self.complete(
                |request| unsafe { call!(MPI_Irecv(data, len, byte, peer, 0, comm, request)) },
                || (),
            );
            decode(&bytes)
        };
        let incoming = peers.iter().map(receive).collect();
        self.poll(&mut sends, || ());
        incoming
    }

    /// Gives every rank the error of the lowest rank that has one, so that it is reported once.
    pub fn agree<T>(&self, result: Result<T>) -> Result<T> {
        self.first_error(&result).map_or(result, |(_, error)| Err(error))
    }

    /// Like [`agree`](Self::agree), for errors that belong to a place: it names rank and host.
    pub fn agree_here<T>(&self, result: Result<T>) -> Result<T> {
        let Some((rank, error)) = self.first_error(&result) else { return result };
        let mut failures = [u64::from(result.is_err())];
        self.sum(Scope::Job, &mut failures);
        let host = self.broadcast(rank, || self.host.clone());
        Err(error.at(match failures[0] as usize - 1 {
            0 => format!("rank {rank} on {host}"),
            more => format!("rank {rank} on {host} (and {})", units::counted(more, "other rank")),
        }))
    }

    fn first_error<T>(&self, result: &Result<T>) -> Option<(usize, Error)> {
        let mut from_end = [if result.is_err() { (self.size - self.rank) as u64 } else { 0 }];
        self.max(Scope::Job, &mut from_end);
        let rank = Some(self.size - from_end[0] as usize).filter(|&rank| rank < self.size)?;
        Some((rank, self.broadcast(rank, || result.as_ref().err().cloned())?))
    }
}
