//! Replies made of scattered records: gathered by the transport, or copied together first.

use std::sync::Mutex;

use rankbench::clap::{self, ValueEnum};
use rankbench::kernel::{Offsets, Receiving, Stream, Walk};
use rankbench::pattern::{Flow, Kernel, Part, Point, Task, leftovers};
use rankbench::record::Params;
use rankbench::schedule::{Share, Spoke};
use rankbench::transport::content::{self, Checker};
use rankbench::transport::{Endpoint, Gather, Gathering, Peer, Span, Tally};
use rankbench::{Result, failed, host, options, refused, seed, units};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum GatherMode {
    ZeroCopy,
    CopyOut,
}

/// What each message is made of, and how.
#[derive(Clone, Copy, Debug)]
pub struct Reply {
    pub mode: GatherMode,
    /// Records of the point's size.
    pub chunks: usize,
    /// Small records after them.
    pub deltas: usize,
    pub delta_size: usize,
    /// None takes eight times the last-level cache.
    pub region: Option<usize>,
    pub walk: Walk,
}

impl Reply {
    pub fn records(self) -> usize {
        self.chunks + self.deltas
    }

    /// Rank 0 sends, with a thread for each other rank. An iteration is one message of each thread.
    pub fn part(self, point: &Point) -> Result<Part> {
        point.world.needs(2)?;
        let (rank, threads) = (point.world.rank, point.world.size() - 1);
        if threads as u64 > options::MAX_THREADS {
            return Err(refused!("the sender has a thread for each other rank; start at most 257"));
        }
        let len =
            point.size.saturating_mul(self.chunks).saturating_add(self.deltas * self.delta_size);
        // A receiver's cache may differ from the sender's, so the check keeps to a part both know.
        const LEAST_DEFAULT: usize = 256 << 20;
        let region =
            self.region.unwrap_or_else(|| (8 * host::last_level_cache()).max(LEAST_DEFAULT));
        let known = self.region.unwrap_or(LEAST_DEFAULT);
        if known < point.size.max(self.delta_size) {
            return Err(refused!(
                "the region is smaller than a record of {}; give a larger --region",
                units::bytes(point.size as u64)
            ));
        }
        let reach = if point.checking { known } else { region };
        let records = |thread| Records::new(self, point, reach, thread);
        let zero_copy = self.mode == GatherMode::ZeroCopy;
        let sender = |thread| {
            let sender = Sender {
                zero_copy,
                region,
                len,
                per_message: self.records(),
                flow: [Flow::acknowledged(0, true, Share::ALL)],
                records: records(thread),
                spans: vec![Span::default(); point.window * self.records()],
            };
            Task::new(vec![Peer::to(thread + 1, 0)], sender)
        };
        let mut part = if rank == 0 {
            let mut part = Part::new(point, "sender", (0..threads).map(sender).collect());
            let records = zero_copy.then_some(self.records());
            (part.wiring.gathering, part.wiring.rotate) =
                (Some(Gathering { region, records }), !zero_copy);
            part
        } else {
            let spoke = Spoke { peer: Peer::from(0, rank - 1), share: Share::ALL };
            let receiver = Receiver(Stream::new(point, &[spoke], Receiving(len)));
            Part::new(point, "receiver", vec![Task::new(vec![spoke.peer], receiver)])
        };
        part.wiring.size = len;
        Ok(part.checked_by(Expected(Mutex::new(records(rank.saturating_sub(1))))))
    }
}

/// One thread's records: for chunks and for deltas, their count, their size and their places.
struct Records([(usize, usize, Offsets); 2]);

impl Records {
    fn new(reply: Reply, point: &Point, region: usize, thread: usize) -> Self {
        let kinds = [(0, reply.chunks, point.size), (1, reply.deltas, reply.delta_size)];
        Self(kinds.map(|(kind, count, size)| {
            let seed = seed::derive([point.visit_seed, thread as u64, kind]);
            (
                count,
                size,
                Offsets::new(reply.walk, region / size.max(1), seed, 2 * (point.world.size() - 1)),
            )
        }))
    }

    fn draw(&mut self, messages: u64) {
        self.0
            .iter_mut()
            .for_each(|(count, _, order)| order.draw(messages.saturating_mul(*count as u64)));
    }

    #[inline]
    fn next_message(&mut self) -> impl Iterator<Item = Span> {
        self.0.iter_mut().flat_map(|(count, len, order)| {
            order.take(*count).map(|place| Span { offset: place * *len, len: *len })
        })
    }
}

struct Sender {
    zero_copy: bool,
    region: usize,
    len: usize,
    per_message: usize,
    flow: [Flow; 1],
    records: Records,
    /// The records of a window of messages.
    spans: Vec<Span>,
}

impl Sender {
    /// Sends a batch, calling `lap` at the end of each phase of each window.
    #[inline]
    fn send<E: Endpoint>(
        &mut self,
        port: &mut E,
        iterations: u64,
        mut lap: impl FnMut(&mut E, usize),
    ) -> Result<()> {
        let mut count = self.flow[0].count(iterations);
        while count > 0 {
            let messages = count.min((self.spans.len() / self.per_message) as u64) as usize;
            let window = &mut self.spans[..messages * self.per_message];
            for message in window.chunks_exact_mut(self.per_message) {
                self.records
                    .next_message()
                    .zip(&mut *message)
                    .for_each(|(next, span)| *span = next);
                if self.zero_copy {
                    port.gather()?.describe(message)?;
                }
            }
            lap(port, 0);
            if self.zero_copy {
                port.gather()?.post_described()?;
            } else {
                let mut window = window.chunks_exact(self.per_message).enumerate();
                window.try_for_each(|(index, message)| port.ledger().pack(index, message))?;
                lap(port, 1);
                port.post_sends(0, messages, || self.len)?;
            }
            port.expect_acknowledgement(0)?;
            lap(port, 2);
            port.reap(0)?;
            lap(port, 3);
            count -= messages as u64;
        }
        Ok(())
    }
}

impl Kernel for Sender {
    fn open(&mut self, _: &mut impl Endpoint, resolved: &mut Params) -> Result<()> {
        resolved.insert("region".into(), self.region.into());
        Ok(())
    }

    fn prepare(&mut self, _: &mut impl Endpoint, count: u64) -> Result<()> {
        self.records.draw(self.flow[0].count(count));
        Ok(())
    }

    fn flows(&mut self) -> &mut [Flow] {
        &mut self.flow
    }

    fn run(&mut self, port: &mut impl Endpoint, count: u64) -> Result<()> {
        self.send(port, count, |_, _| ())
    }

    fn profile(&mut self, port: &mut impl Endpoint, count: u64) -> Result<()> {
        let mut last = port.now();
        self.send(port, count, |port, phase| {
            let now = port.now();
            port.ledger().tally.own[phase] += now - std::mem::replace(&mut last, now);
        })
    }
}

/// A stream whose messages hold the region's bytes.
struct Receiver(Stream<Receiving>);

impl Kernel for Receiver {
    fn prepare(&mut self, port: &mut impl Endpoint, iterations: u64) -> Result<()> {
        port.ledger().announce(Kernel::flows(self)[0].count(iterations));
        Ok(())
    }

    #[inline]
    fn run(&mut self, port: &mut impl Endpoint, iterations: u64) -> Result<()> {
        self.0.run(port, iterations)
    }

    fn flows(&mut self) -> &mut [Flow] {
        Kernel::flows(&mut self.0)
    }

    fn check_leftovers(&mut self, port: &mut impl Endpoint, _: u8, landed: Tally) -> Result<u64> {
        leftovers::check(port.landing_buffers(), landed, content::has_odd_parity)
    }
}

/// The receiver draws the sender's places again, and knows what the region holds there.
struct Expected(Mutex<Records>);

impl Checker for Expected {
    /// The content is the region's.
    fn fill(&self, _: usize, _: &mut [u8]) {}

    fn announce(&self, count: u64) {
        self.0.lock().expect("a panic ends the job").draw(count);
    }

    fn check(&self, _: usize, mut message: &[u8]) -> Result<()> {
        let (mut records, mut expected) = (self.0.lock().expect("a panic ends the job"), vec![]);
        let is_wrong = |span: Span| {
            expected.resize(span.len, 0);
            content::fill_source(span.offset, &mut expected);
            message.split_off(..span.len) != Some(&expected)
        };
        records.next_message().position(is_wrong).map_or(Ok(()), |index| {
            Err(failed!(
                "verification failed: record {index} of a message from rank 0 is wrong or missing. \
                 Check the link, the adapter and the library"
            ))
        })
    }
}
