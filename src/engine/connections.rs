//! A step's transports, and the endpoints that are kept between visits.

use super::group::Group;
use crate::Result;
use crate::transport::{Connected, Transport, Wiring};

/// A rank keeps at most so many sets of endpoints, and so many bytes in them.
const MOST_KEPT: usize = 128;
const MOST_BYTES: u64 = 512 << 20;
/// A machine's ranks together keep at most these parts of its memory and of its `/dev/shm`.
const PART_OF_MEMORY: u64 = 16;
const PART_OF_SHARED_MEMORY: u64 = 8;

pub(super) struct Connections {
    /// In the same order on every rank of the group. They go before their transports do.
    kept: Vec<Kept>,
    /// An optional step goes on without those that failed to start.
    pub transports: Vec<Result<Box<dyn Transport>>>,
    /// For kept endpoints, in memory and in `/dev/shm`.
    room: [u64; 2],
}

struct Kept {
    transport: usize,
    wiring: Wiring,
    bytes: [u64; 2],
    /// None during a visit.
    connected: Option<Connected>,
}

impl Connections {
    pub fn new(job: &Group, transports: Vec<Result<Box<dyn Transport>>>) -> Self {
        let (seat, ranks) = (job.seat(), job.seats.len() as u64);
        let memory = MOST_BYTES.min(seat.memory / PART_OF_MEMORY / ranks);
        let room = [memory, seat.shared_memory / PART_OF_SHARED_MEMORY / ranks];
        Self { kept: vec![], transports, room }
    }

    /// Endpoints for the wiring and, if it `recurs` and they fit, the place to put them back in.
    pub fn connect(
        &mut self,
        group: &Group,
        transport: usize,
        mut wiring: Wiring,
        recurs: bool,
    ) -> Result<(Connected, Option<usize>)> {
        let own = self.transports[transport].as_mut().map_err(|error| error.clone())?;
        let held = [0, 1].map(|kind| self.kept.iter().map(|it| it.bytes[kind]).sum::<u64>());
        let bytes = [
            own.kept_footprint(&wiring, held[0]).unwrap_or(u64::MAX),
            own.shared_footprint(&wiring),
        ];
        let fits = (0..2).all(|kind| held[kind].saturating_add(bytes[kind]) <= self.room[kind]);
        wiring.is_kept = true;
        let differs = |it: &Kept| it.transport != transport || it.wiring != wiring;
        let objections =
            [!(recurs && fits && self.kept.len() < MOST_KEPT), bytes[1] > self.room[1]];
        let objections = objections.into_iter().chain(self.kept.iter().map(differs));
        let mut objections: Vec<_> = objections.map(u64::from).collect();
        group.control.max(&mut objections);
        let place = objections[2..].iter().position(|&objection| objection == 0);
        if let Some(connected) = place.and_then(|place| self.kept[place].connected.take()) {
            return Ok((connected, place));
        }
        // A point was admitted with all of /dev/shm to itself.
        if objections[1] > 0 {
            self.kept.clear();
        }
        wiring.is_kept = objections[0] == 0;
        let connected = own.connect(group.control, &wiring)?;
        let place = wiring.is_kept.then_some(self.kept.len());
        self.kept.extend(place.map(|_| Kept { transport, wiring, bytes, connected: None }));
        Ok((connected, place))
    }

    pub fn put_back(&mut self, place: usize, connected: Connected) {
        self.kept[place].connected = Some(connected);
    }

    /// All ranks of the group call this, as they do the next.
    pub fn release(&mut self) {
        self.kept.clear();
    }

    pub fn leave_group(&mut self, has_failed: bool) {
        self.release();
        self.transports
            .iter_mut()
            .flatten()
            .for_each(|transport| transport.leave_group(has_failed));
    }
}
