//! The base of all collectives: line up, time one call, and check what it delivered.

use super::worker::{Job, hire};
use crate::host::clock;
use crate::pattern::{Checks, Headline, Part, Point, Staff, Variant};
use crate::record::figure;
use crate::transport::content::{self, key};
use crate::transport::mpi::{Call, MpiEndpoint, Shaped};
use crate::transport::{AnyEndpoint, Endpoint, Messaging, Peer, Tally};
use crate::{Result, failed, refused, skipped};

const WORD: usize = size_of::<u32>();

/// All ranks make `call`. A step is one call, and the size is one rank's block.
///
/// `bus_factor` gives, for a count of ranks, bus bandwidth over algorithm bandwidth.
pub fn collective(call: Call, bus_factor: fn(f64) -> f64) -> Variant {
    let variant = Variant::new(Headline::SlowestRank, move |point| part(call, point));
    let checks = if call == Call::Barrier { Checks::Untimed } else { Checks::Content };
    Variant { checks, ..variant }.annotated(move |outcome, totals| {
        let bus = outcome.bytes_per_second.unwrap_or(0.0) * bus_factor(totals.ranks as f64);
        outcome.figures.insert(figure::BUS_BYTES_PER_SECOND.into(), bus);
    })
}

fn part(call: Call, point: &Point) -> Result<Part> {
    point.world.needs(2)?;
    let (rank, ranks, block) = (point.world.rank, point.world.size(), point.size);
    if call == Call::Barrier && block > 0 {
        return Err(refused!("a barrier carries no data; leave out --sizes"));
    }
    if call.reduces() && !block.is_multiple_of(WORD) {
        return Err(skipped!(
            "reductions add 4-byte integers, so the size must be a multiple of 4"
        ));
    }
    // A barrier is checked by signals around a ring.
    let mut neighbours = vec![(rank + ranks - 1) % ranks, (rank + 1) % ranks];
    neighbours.dedup();
    neighbours.retain(|_| call == Call::Barrier && point.checking);
    let signal_only = |rank| Peer { rank, thread: 0, sends: false, receives: false };
    let next = neighbours.len().saturating_sub(1);
    let mut wiring = point.wiring(vec![neighbours.into_iter().map(signal_only).collect()]);
    let [shaped, line_up] = [call, Call::Barrier].map(|call| call.shaped(block, rank, ranks));
    wiring.scratch = shaped.scratch();
    // Libraries copy the buffers in some algorithms, and reductions twice.
    wiring.private = wiring.scratch.saturating_mul(if call.reduces() { 2 } else { 1 });
    let blocks =
        if matches!(call, Call::Broadcast | Call::Reduce | Call::AllReduce) { 1 } else { ranks };
    let (seed, checking, bytes) = (point.visit_seed, point.checking, block.saturating_mul(blocks));
    let job = Collective { call, shaped, line_up, rank, ranks, block, bytes, next, seed, checking };
    let staff: Staff = Box::new(|mut connected, _| match connected.endpoints.pop() {
        Some(AnyEndpoint::Mpi(endpoint)) => Ok(vec![hire(*endpoint, job)]),
        _ => Err(refused!("collectives run on MPI only")),
    });
    let is_rooted = matches!(call, Call::Broadcast | Call::Reduce | Call::Gather | Call::Scatter);
    Ok(Part::new(if is_rooted && rank == 0 { "root" } else { "member" }, wiring, staff))
}

struct Collective {
    call: Call,
    shaped: Shaped,
    line_up: Shaped,
    rank: usize,
    ranks: usize,
    block: usize,
    /// The size that algorithm bandwidth divides by the time.
    bytes: usize,
    /// The link to the next rank of the ring.
    next: usize,
    seed: u64,
    checking: bool,
}

fn each_word(block: &mut [u8], change: impl Fn(u32) -> u32) {
    let words = block.as_chunks_mut().0.iter_mut();
    words.for_each(|word| *word = change(u32::from_ne_bytes(*word)).to_ne_bytes());
}

impl Collective {
    /// The content key of the block from one rank to another.
    fn key(&self, from: usize, to: usize) -> u64 {
        let is_addressed =
            matches!(self.call, Call::Scatter | Call::ReduceScatter | Call::AllToAll);
        key((self.seed, (!self.call.reduces()).then_some(from), is_addressed.then_some(to)))
    }

    /// What a rank adds to each word of the common content in a reduction.
    fn addend(&self, rank: usize) -> u32 {
        key((self.seed, rank)) as u32
    }

    /// Writes the first bytes of what this rank must get from another.
    fn expect(&self, from: usize, bytes: &mut [u8]) {
        content::fill(self.key(from, self.rank), 0, bytes);
        if self.call.reduces() {
            let addends = (0..self.ranks).fold(0u32, |sum, it| sum.wrapping_add(self.addend(it)));
            each_word(bytes, |word| word.wrapping_mul(self.ranks as u32).wrapping_add(addends));
        }
    }

    /// Gives the send buffer new content.
    fn load(&mut self, port: &mut MpiEndpoint) {
        self.seed = key(self.seed);
        let (send, _) = self.shaped.buffers(port.ledger().scratch());
        for (to, block) in send.chunks_mut(self.block.max(1)).enumerate() {
            content::fill(self.key(self.rank, to), 0, block);
            if self.call.reduces() {
                let addend = self.addend(self.rank);
                each_word(block, |word| word.wrapping_add(addend));
            }
        }
    }

    fn check(&self, port: &mut MpiEndpoint) -> Result<()> {
        let (_, receive) = self.shaped.buffers(port.ledger().scratch());
        let mut expected = vec![0; self.block.min(receive.len())];
        for (from, block) in receive.chunks(self.block.max(1)).enumerate() {
            self.expect(from, &mut expected);
            if block != expected {
                return Err(failed!(
                    "verification failed: block {from} of the result is wrong. Check the links and the library"
                ));
            }
        }
        Ok(())
    }

    /// The nanoseconds of one call with its filling and checking.
    fn checked_call(&mut self, port: &mut MpiEndpoint) -> Result<u64> {
        port.collective(self.line_up)?;
        let start = clock::now();
        self.load(port);
        port.collective(self.shaped)?;
        let verdict = self.check(port);
        port.ledger().checked(verdict);
        Ok(clock::now() - start)
    }

    /// Half of the ranks dawdle; none of them may hear meanwhile that its neighbour is through.
    fn checked_barrier(&mut self, port: &mut MpiEndpoint) -> Result<()> {
        self.seed = self.seed.wrapping_add(1);
        port.expect_acknowledgement(0)?;
        let mut verdict = Ok(());
        if self.seed % 2 == self.rank as u64 % 2 {
            std::thread::sleep(std::time::Duration::from_millis(1));
            // The first poll may only fetch the signal.
            if port.try_reap(0)? || port.try_reap(0)? {
                verdict = Err(failed!(
                    "verification failed: a rank left the barrier before all had entered it"
                ));
            }
        }
        port.ledger().checked(verdict);
        port.collective(self.shaped)?;
        port.acknowledge(self.next)?;
        port.reap(0)
    }

    /// The nanoseconds of one call. The barrier before it is not timed, and keeps a rank that is
    /// done early from starting the next call.
    #[inline]
    fn timed_call(&self, port: &mut MpiEndpoint) -> Result<u64> {
        port.collective(self.line_up)?;
        let start = port.collective_after(self.shaped, clock::now)?;
        Ok(clock::now() - start)
    }
}

impl Job<MpiEndpoint> for Collective {
    fn run(&mut self, port: &mut MpiEndpoint, count: u64) -> Result<Option<u64>> {
        let mut nanos = 0;
        for step in 0..count {
            port.ledger().pulse.begin_wait();
            match (self.checking, self.call) {
                // In two steps, each rank has dawdled once.
                (true, Call::Barrier) if step < 2 => self.checked_barrier(port)?,
                (_, Call::Barrier) => port.collective(self.shaped)?,
                (true, _) => nanos += self.checked_call(port)?,
                (false, _) => nanos += self.timed_call(port)?,
            }
            port.ledger().pulse.end_wait();
        }
        port.ledger().tally.add_local(count, self.bytes);
        Ok((nanos > 0).then_some(nanos))
    }

    fn fill(&mut self, port: &mut MpiEndpoint, _: u8) -> Result<()> {
        self.load(port);
        Ok(())
    }

    fn mark(&mut self, port: &mut MpiEndpoint, _: u8) {
        let (_, receive) = self.shaped.buffers(port.ledger().scratch());
        for (from, block) in receive.chunks_mut(self.block.max(1)).enumerate() {
            let mut right = [0; WORD];
            self.expect(from, &mut right);
            block[0] = !right[0];
        }
    }

    fn check_leftovers(&mut self, port: &mut MpiEndpoint, _: u8, _: Tally) -> Result<u64> {
        self.check(port).map(|()| u64::from(self.block > 0))
    }
}
