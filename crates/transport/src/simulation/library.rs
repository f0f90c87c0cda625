//! The simulated network as a transport that matches by source and tag, and a job on it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use super::network::{Model, Network, Queue};
use super::plane::SimulatedPlane;
use crate::arena::Arena;
use crate::options::Params;
use crate::tagged::{Capabilities, Channel, Tagged, TaggedEndpoint, Wait};
use crate::{
    Capability, Connected, Control, Kind, Matching, Peer, Pulse, Result, Transport, Wiring, failed,
    refused,
};

pub(crate) type SimulatedEndpoint = TaggedEndpoint<Library>;

pub const KIND: Kind = Kind {
    name: "simulated",
    capabilities: &[Capability::Messaging, Capability::Matching],
    options: &[],
    largest_message: i32::MAX as u64,
    calls_mpi: false,
    prepare: || (),
    abandon: || (),
    start: |_, _| Ok(Box::new(Simulated::default())),
};

/// Runs `work` as each of `ranks` ranks, on hosts `node0` and so on, and gives what they return.
pub fn run<T: Send>(ranks: usize, model: impl Model, work: impl Fn(Control) -> T + Sync) -> Vec<T> {
    let as_rank = |network: Network| {
        let plane = Box::new(SimulatedPlane::new(network.clone(), (0..ranks).collect(), 1 << 32));
        let result = catch_unwind(AssertUnwindSafe(|| {
            network.wait_for_turn();
            work(Control::new(plane, format!("node{}", network.rank), Pulse::default()))
        }));
        network.leave(result.is_err());
        result
    };
    std::thread::scope(|scope| {
        let networks = Network::of_each(ranks, model).into_iter();
        let threads: Vec<_> = networks.map(|network| scope.spawn(|| as_rank(network))).collect();
        let results = threads.into_iter().map(|thread| thread.join().flatten());
        results.map(|result| result.unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}

#[derive(Default)]
struct Simulated {
    arena: Arena,
    /// How often links have failed.
    epoch: u64,
}

impl Transport for Simulated {
    fn admit(&self, wiring: &Wiring) -> Result<()> {
        (wiring.threads.len() == 1).then_some(()).ok_or(refused!("a simulated rank has one thread"))
    }

    fn kept_footprint(&self, wiring: &Wiring, _: u64) -> Option<u64> {
        Some(self.footprint(wiring))
    }

    fn connect(&mut self, group: &Control, wiring: &Wiring) -> Result<Connected> {
        let (network, mut epoch) = (&group.plane::<SimulatedPlane>()?.network, [self.epoch]);
        group.max(&mut epoch);
        let members: Arc<[_]> = (0..group.size).map(|rank| group.job_rank(rank)).collect();
        let library =
            |_| Library { network: network.clone(), members: members.clone(), epoch: epoch[0] };
        let ledgers = group.agree_here(self.arena.ledgers(wiring))?;
        Ok(Connected::new(SimulatedEndpoint::all(wiring, ledgers, library), Params::new()))
    }

    fn leave_group(&mut self, has_failed: bool) {
        self.epoch += u64::from(has_failed);
    }
}

pub(crate) struct Library {
    network: Network,
    members: Arc<[usize]>,
    epoch: u64,
}

/// A queue, of whose source and tag only those count that the matching fixes.
type Envelope = (Queue, Matching);
type Status = (usize, u32, usize);

#[derive(Clone, Copy)]
pub(crate) enum Request {
    /// Complete at this time.
    Until(u64),
    Receive(Envelope, *mut u8, usize),
}

impl Library {
    fn find(&self, (wanted, matching): Envelope) -> Option<(Queue, Status)> {
        let (queue, len) = self.network.find(|(source, context, tag)| {
            context == wanted.1
                && (source == wanted.0 || !matching.fixes_source())
                && (tag == wanted.2 || !matching.fixes_tag())
        })?;
        Some((queue, (self.members.partition_point(|&rank| rank < queue.0), queue.2, len)))
    }

    /// # Safety
    /// As for [`Tagged::test_all`].
    unsafe fn advance(&self, requests: &mut [Request], statuses: &mut [Status]) -> Result<bool> {
        for (index, request) in requests.iter_mut().enumerate() {
            match *request {
                Request::Until(time) if time == 0 || self.network.has_reached(time) => {}
                Request::Until(_) => return Ok(false),
                Request::Receive(from, data, room) => {
                    let Some((queue, status)) = self.find(from) else { return Ok(false) };
                    // SAFETY: the caller's promise.
                    unsafe { deliver(&self.network.take(queue), data, room) }?;
                    statuses.iter_mut().skip(index).take(1).for_each(|place| *place = status);
                }
            }
            *request = Request::Until(0);
        }
        Ok(true)
    }
}

/// # Safety
/// `data` has `room` bytes.
unsafe fn deliver(message: &[u8], data: *mut u8, room: usize) -> Result<()> {
    if message.len() > room {
        return Err(failed!("a message was longer than its receive"));
    }
    // SAFETY: the caller's promise.
    unsafe { data.copy_from_nonoverlapping(message.as_ptr(), message.len()) };
    Ok(())
}

impl Capabilities for Library {}

impl Tagged for Library {
    type Envelope = Envelope;
    type Request = Request;
    type Status = Status;
    type Message = Vec<u8>;

    const SHARED_BY_THREADS: bool = false;

    fn to(&self, thread: usize, peer: Peer, channel: Channel, tag: u32) -> Envelope {
        self.from(thread, peer, channel, tag, Matching::Exact)
    }

    fn from(&self, _: usize, peer: Peer, channel: Channel, tag: u32, how: Matching) -> Envelope {
        ((self.members[peer.rank], 4 * self.epoch + channel as u64, tag), how)
    }

    fn empty_status() -> Status {
        Status::default()
    }

    fn len(status: &Status) -> usize {
        status.2
    }

    fn origin(status: &Status) -> (usize, u32) {
        (status.0, status.1)
    }

    fn now(&self) -> u64 {
        self.network.now()
    }

    unsafe fn start_send(&self, (to, _): Envelope, data: *const u8, len: usize) -> Result<Request> {
        // SAFETY: the caller's promise.
        let bytes = unsafe { std::slice::from_raw_parts(data, len) }.to_vec();
        Ok(Request::Until(self.network.send(to.0, (to.1, to.2), bytes)))
    }

    unsafe fn start_receive(&self, from: Envelope, data: *mut u8, len: usize) -> Result<Request> {
        Ok(Request::Receive(from, data, len))
    }

    unsafe fn wait_all(&self, requests: &mut [Request], statuses: &mut [Status]) -> Result<()> {
        // SAFETY: the caller's promise.
        while !unsafe { self.advance(requests, statuses) }? {
            self.network.sleep();
        }
        Ok(())
    }

    unsafe fn test_all(&self, requests: &mut [Request], statuses: &mut [Status]) -> Result<bool> {
        // SAFETY: the caller's promise.
        let is_complete = unsafe { self.advance(requests, statuses) }?;
        if !is_complete {
            self.network.miss();
        }
        Ok(is_complete)
    }

    fn probe(&self, from: Envelope, block: bool) -> Result<Option<Status>> {
        loop {
            match self.find(from) {
                Some((_, status)) => return Ok(Some(status)),
                None => self.network.miss(),
            }
            if !block {
                return Ok(None);
            }
        }
    }

    fn matched_probe(
        &self,
        from: Envelope,
        block: bool,
        status: &mut Status,
    ) -> Result<Option<Vec<u8>>> {
        let found = self.probe(from, block)?.and_then(|_| self.find(from));
        Ok(found.map(|(queue, found)| {
            *status = found;
            self.network.take(queue)
        }))
    }

    unsafe fn receive_matched(
        &self,
        message: Vec<u8>,
        data: *mut u8,
        len: usize,
        _: Wait,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { deliver(&message, data, len) }
    }
}
