//! The base of all collectives: line up, time one call, and check what it delivered.

use rankbench::pattern::{Kernel, Part, Point, Task};
use rankbench::transport::{Call, Collectives, Endpoint, Peer, Tally, content};
use rankbench::{Result, failed, refused, seed, skipped};

const WORD: usize = size_of::<u32>();
/// Content is made and compared in pieces that stay in the cache.
const PIECE: usize = 16 << 10;

/// All ranks make `call`. An iteration is one call, and the size is one rank's block.
pub fn part(call: Call, point: &Point) -> Result<Part> {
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
    let blocks =
        if matches!(call, Call::Broadcast | Call::Reduce | Call::AllReduce) { 1 } else { ranks };
    let (seed, checking, bytes) = (point.visit_seed, point.checking, block.saturating_mul(blocks));
    let kernel = Collective { call, rank, ranks, block, bytes, next, seed, checking, nanos: 0 };
    let is_rooted = matches!(call, Call::Broadcast | Call::Reduce | Call::Gather | Call::Scatter);
    let role = if is_rooted && rank == 0 { "root" } else { "member" };
    let task = Task::new(neighbours.into_iter().map(signal_only).collect(), kernel);
    let mut part = Part::new(point, role, vec![task]);
    part.wiring.scratch = call.scratch(block, (rank, ranks));
    // Libraries copy the buffers in some algorithms, and reductions twice.
    part.wiring.private = part.wiring.scratch.saturating_mul(if call.reduces() { 2 } else { 1 });
    Ok(part)
}

struct Collective {
    call: Call,
    rank: usize,
    ranks: usize,
    block: usize,
    /// The size that algorithm bandwidth divides by the time.
    bytes: usize,
    /// The link to the next rank of the ring.
    next: usize,
    seed: u64,
    checking: bool,
    /// What the calls of the last run took.
    nanos: u64,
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
        let ends = [if self.call.reduces() { 0 } else { from }, if is_addressed { to } else { 0 }];
        seed::derive([self.seed, ends[0] as u64, ends[1] as u64])
    }

    /// What a rank adds to each word of the common content in a reduction.
    fn addend(&self, rank: usize) -> u32 {
        seed::derive([self.seed, rank as u64]) as u32
    }

    fn addends(&self) -> u32 {
        let ranks = if self.call.reduces() { self.ranks } else { 0 };
        (0..ranks).fold(0, |sum, rank| sum.wrapping_add(self.addend(rank)))
    }

    /// Writes what this rank must get from another, from `offset` on.
    fn expect(&self, from: usize, offset: usize, addends: u32, bytes: &mut [u8]) {
        content::fill(self.key(from, self.rank), offset, bytes);
        if self.call.reduces() {
            each_word(bytes, |word| word.wrapping_mul(self.ranks as u32).wrapping_add(addends));
        }
    }

    /// Gives the send buffer new content.
    fn load(&mut self, port: &mut impl Endpoint) -> Result<()> {
        self.seed = seed::derive([self.seed]);
        let (send, _) = port.collectives()?.buffers(self.call, self.block)?;
        for (to, block) in send.chunks_mut(self.block.max(1)).enumerate() {
            content::fill(self.key(self.rank, to), 0, block);
            if self.call.reduces() {
                let addend = self.addend(self.rank);
                each_word(block, |word| word.wrapping_add(addend));
            }
        }
        Ok(())
    }

    fn check(&self, port: &mut impl Endpoint) -> Result<()> {
        let (_, receive) = port.collectives()?.buffers(self.call, self.block)?;
        let (mut expected, pieces, sum) = ([0; PIECE], (0..).step_by(PIECE), self.addends());
        for (from, block) in receive.chunks(self.block.max(1)).enumerate() {
            let is_wrong = |(piece, offset): (&[u8], usize)| {
                self.expect(from, offset, sum, &mut expected[..piece.len()]);
                *piece != expected[..piece.len()]
            };
            if block.chunks(PIECE).zip(pieces.clone()).any(is_wrong) {
                return Err(failed!(
                    "verification failed: block {from} of the result is wrong. Check the links and the library"
                ));
            }
        }
        Ok(())
    }

    /// The nanoseconds of one call with its filling and checking.
    fn checked_call(&mut self, port: &mut impl Endpoint) -> Result<u64> {
        port.collectives()?.call(Call::Barrier, 0)?;
        let start = port.now();
        self.load(port)?;
        port.collectives()?.call(self.call, self.block)?;
        let verdict = self.check(port);
        port.ledger().checked(verdict);
        Ok(port.now() - start)
    }

    /// Half of the ranks dawdle; none of them may hear meanwhile that its neighbour is through.
    fn checked_barrier(&mut self, port: &mut impl Endpoint) -> Result<()> {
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
        port.collectives()?.call(self.call, self.block)?;
        port.acknowledge(self.next)?;
        port.reap(0)
    }

    /// The nanoseconds of one call. The barrier before it is not timed, and keeps a rank that is
    /// done early from starting the next call.
    #[inline]
    fn timed_call(&self, port: &mut impl Endpoint) -> Result<u64> {
        port.collectives()?.call(Call::Barrier, 0)?;
        port.collectives()?.timed_call(self.call, self.block)
    }
}

impl Kernel for Collective {
    fn run(&mut self, port: &mut impl Endpoint, count: u64) -> Result<()> {
        let mut nanos = 0;
        for iteration in 0..count {
            match (self.checking, self.call) {
                // In two iterations, each rank has dawdled once.
                (true, Call::Barrier) if iteration < 2 => self.checked_barrier(port)?,
                (_, Call::Barrier) => port.collectives()?.call(self.call, self.block)?,
                (true, _) => nanos += self.checked_call(port)?,
                (false, _) => nanos += self.timed_call(port)?,
            }
        }
        port.ledger().tally.add_local(count, self.bytes);
        self.nanos = nanos;
        Ok(())
    }

    fn timed_nanos(&self) -> Option<u64> {
        (self.call != Call::Barrier).then_some(self.nanos)
    }

    fn fill(&mut self, port: &mut impl Endpoint, _: u8) -> Result<()> {
        self.load(port)
    }

    fn mark(&mut self, port: &mut impl Endpoint, _: u8) -> Result<()> {
        let (_, receive) = port.collectives()?.buffers(self.call, self.block)?;
        for (from, block) in receive.chunks_mut(self.block.max(1)).enumerate() {
            let mut right = [0; WORD];
            self.expect(from, 0, self.addends(), &mut right);
            block[0] = !right[0];
        }
        Ok(())
    }

    fn check_leftovers(&mut self, port: &mut impl Endpoint, _: u8, _: Tally) -> Result<u64> {
        self.check(port).map(|()| u64::from(self.block > 0))
    }
}
