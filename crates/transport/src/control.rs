//! Agreement within a group of ranks, by messages that are not measured.

use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::abort::or_end_job;
use crate::{Error, Pulse, Result, clock, failed, units};

#[derive(Clone, Copy)]
pub enum Reduction {
    Max,
    Sum,
}

impl Reduction {
    pub(crate) fn of(self, a: u64, b: u64) -> u64 {
        match self {
            Self::Max => a.max(b),
            Self::Sum => a.wrapping_add(b),
        }
    }
}

/// What carries a group's control messages. All its ranks make the same calls in the same order,
/// and call `idle` while they wait. An error here cannot be shared, so it ends the job.
pub trait ControlPlane: Any {
    /// This rank's number in the group, and how many there are.
    fn place(&self) -> (usize, usize);

    /// Nanoseconds on the clock that samples are timed with.
    fn now(&self) -> u64 {
        clock::now()
    }

    fn barrier(&self, idle: &mut dyn FnMut());

    /// Values are below 2^63: several libraries get the unsigned maximum wrong.
    fn reduce(&self, values: &mut [u64], reduction: Reduction, idle: &mut dyn FnMut());

    /// Gives every rank the root's bytes.
    fn broadcast(&self, root: usize, bytes: &mut Vec<u8>, idle: &mut dyn FnMut());

    /// Every rank's bytes in order, at rank 0; nothing at the others.
    fn gather(&self, bytes: &[u8], idle: &mut dyn FnMut()) -> Vec<Vec<u8>>;

    /// Swaps bytes with each peer, which must do the same with this rank. Only they take part.
    fn exchange(&self, outgoing: &[(usize, Vec<u8>)], idle: &mut dyn FnMut()) -> Vec<Vec<u8>>;

    /// The same with all ranks taking part, so that it need not use the links to the peers.
    fn relay(&self, outgoing: &[(usize, Vec<u8>)], idle: &mut dyn FnMut()) -> Vec<Vec<u8>> {
        self.exchange(outgoing, idle)
    }

    /// The plane of `members`, which are in order. Every rank names the part that it is in.
    fn split(&self, members: &[usize]) -> Box<dyn ControlPlane>;

    /// The pairs of ranks that carry the messages, if it keeps to a few.
    fn links(&self) -> Vec<[usize; 2]> {
        vec![]
    }

    /// From now on it may use any pair of ranks.
    fn trust_all_pairs(&self) {}
}

/// A group of ranks, as one of them sees it.
pub struct Control {
    plane: Box<dyn ControlPlane>,
    pub rank: usize,
    pub size: usize,
    pub host: String,
    /// The job's number for each rank; empty if the group is the job.
    pub members: Arc<[usize]>,
    yielding: Rc<Cell<bool>>,
    pulse: Pulse,
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).expect("plain data")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: impl AsRef<[u8]>) -> T {
    let value = postcard::from_bytes_exact(bytes.as_ref());
    or_end_job(value.map_err(|why| failed!("a control message is damaged: {why}")))
}

impl Control {
    /// The whole job. `pulse` beats with each operation.
    pub fn new(plane: Box<dyn ControlPlane>, host: String, pulse: Pulse) -> Self {
        let ((rank, size), yielding) = (plane.place(), Rc::new(true.into()));
        Self { plane, rank, size, host, members: [].into(), yielding, pulse }
    }

    /// The group of those ranks for which `number_of` gives the same as for this one.
    pub fn split(&self, number_of: impl Fn(usize) -> usize) -> Self {
        let number = number_of(self.rank);
        let members: Vec<_> = (0..self.size).filter(|&rank| number_of(rank) == number).collect();
        let plane = self.wait(|| (), |_| self.plane.split(&members));
        Self {
            members: members.into_iter().map(|rank| self.job_rank(rank)).collect(),
            yielding: self.yielding.clone(),
            ..Self::new(plane, self.host.clone(), self.pulse.clone())
        }
    }

    /// Until all ranks call this, control messages keep to [`links`](Self::links) that are known to
    /// work, and MPI has no windows, collectives or threads.
    pub fn trust_all_pairs(&self) {
        self.wait(|| (), |_| self.plane.trust_all_pairs());
    }

    pub fn links(&self) -> Vec<[usize; 2]> {
        self.plane.links()
    }

    pub fn job_rank(&self, rank: usize) -> usize {
        self.members.get(rank).copied().unwrap_or(rank)
    }

    /// For a transport that needs its own kind of plane.
    pub(crate) fn plane<P: ControlPlane>(&self) -> Result<&P> {
        let plane: &dyn Any = &*self.plane;
        plane.downcast_ref().ok_or_else(|| failed!("the job was not started for this transport"))
    }

    pub fn now(&self) -> u64 {
        self.plane.now()
    }

    /// Whether waits let other threads have the CPU, in all of this rank's groups.
    pub fn set_yielding(&self, yielding: bool) {
        self.yielding.set(yielding);
    }

    fn wait<T>(&self, mut idle: impl FnMut(), operation: impl FnOnce(&mut dyn FnMut()) -> T) -> T {
        let result = operation(&mut || {
            idle();
            if self.yielding.get() {
                std::thread::yield_now();
            }
        });
        self.pulse.end_wait();
        result
    }

    /// Waits for all ranks, calling `idle` meanwhile.
    pub fn barrier(&self, idle: impl FnMut()) {
        self.wait(idle, |idle| self.plane.barrier(idle));
    }

    /// Values must be below 2^63.
    pub fn max(&self, values: &mut [u64]) {
        self.wait(|| (), |idle| self.plane.reduce(values, Reduction::Max, idle));
    }

    pub fn sum(&self, values: &mut [u64]) {
        self.wait(|| (), |idle| self.plane.reduce(values, Reduction::Sum, idle));
    }

    /// The greatest of each figure, none of which is negative.
    pub fn greatest<const N: usize>(&self, figures: [f64; N]) -> [f64; N] {
        // Such numbers are in the order of their bits.
        let mut bits = figures.map(|figure| figure.abs().to_bits());
        self.max(&mut bits);
        bits.map(f64::from_bits)
    }

    /// Waits for all ranks, calling `idle` meanwhile, and says whether `flag` holds on any.
    pub fn any(&self, flag: bool, idle: impl FnMut()) -> bool {
        let mut flag = [flag.into()];
        self.wait(idle, |idle| self.plane.reduce(&mut flag, Reduction::Max, idle));
        flag[0] > 0
    }

    /// The value that `root` makes, on every rank.
    pub fn broadcast<T: Serialize + DeserializeOwned>(
        &self,
        root: usize,
        make: impl FnOnce() -> T,
    ) -> T {
        let mut bytes = if self.rank == root { encode(&make()) } else { vec![] };
        self.wait(|| (), |idle| self.plane.broadcast(root, &mut bytes, idle));
        decode(bytes)
    }

    /// Every rank's value in order of rank, at rank 0; nothing at the others.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, value: &T) -> Vec<T> {
        let all = self.wait(|| (), |idle| self.plane.gather(&encode(value), idle));
        all.into_iter().map(decode).collect()
    }

    /// Every rank's value in order of rank, at every rank.
    pub fn all_gather<T: Serialize + DeserializeOwned>(&self, value: &T) -> Vec<T> {
        let all = self.gather(value);
        self.broadcast(0, || all)
    }

    /// Swaps a value with each of `peers`, which must do the same with this rank.
    pub fn exchange<T: Serialize + DeserializeOwned>(
        &self,
        peers: &[usize],
        make: impl Fn(usize) -> T,
    ) -> Vec<T> {
        self.swap(peers, make, |outgoing, idle| self.plane.exchange(outgoing, idle))
    }

    /// The same where all ranks take part, and the links to the peers may be dead.
    pub fn relay<T: Serialize + DeserializeOwned>(
        &self,
        peers: &[usize],
        make: impl Fn(usize) -> T,
    ) -> Vec<T> {
        self.swap(peers, make, |outgoing, idle| self.plane.relay(outgoing, idle))
    }

    fn swap<T: Serialize + DeserializeOwned>(
        &self,
        peers: &[usize],
        make: impl Fn(usize) -> T,
        carry: impl FnOnce(&[(usize, Vec<u8>)], &mut dyn FnMut()) -> Vec<Vec<u8>>,
    ) -> Vec<T> {
        let outgoing: Vec<_> = peers.iter().map(|&peer| (peer, encode(&make(peer)))).collect();
        self.wait(|| (), |idle| carry(&outgoing, idle)).into_iter().map(decode).collect()
    }

    /// Gives every rank the error of the lowest rank that has one, so that it is reported once.
    pub fn agree<T>(&self, result: Result<T>) -> Result<T> {
        self.first_error(&result).map_or(result, |(_, error)| Err(error))
    }

    /// Like [`agree`](Self::agree), for errors that belong to a place: it names rank and host.
    pub fn agree_here<T>(&self, result: Result<T>) -> Result<T> {
        let Some((rank, error)) = self.first_error(&result) else { return result };
        let mut failures = [u64::from(result.is_err())];
        self.sum(&mut failures);
        let (host, rank) = (self.broadcast(rank, || self.host.clone()), self.job_rank(rank));
        Err(error.at(match failures[0] as usize - 1 {
            0 => format!("rank {rank} on {host}"),
            more => format!("rank {rank} on {host} (and {})", units::counted(more, "other rank")),
        }))
    }

    fn first_error<T>(&self, result: &Result<T>) -> Option<(usize, Error)> {
        let mut from_end = [if result.is_err() { (self.size - self.rank) as u64 } else { 0 }];
        self.max(&mut from_end);
        let rank = Some(self.size - from_end[0] as usize).filter(|&rank| rank < self.size)?;
        Some((rank, self.broadcast(rank, || result.as_ref().err().cloned())?))
    }
}
