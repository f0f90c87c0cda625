//! Replies made of scattered records: gathered by the transport, or copied together first.

use std::sync::{Arc, Mutex};

use clap::ValueEnum;

use super::offsets::{Offsets, Walk};
use super::stream::{Receiving, Stream};
use super::worker::{Job, hire};
use super::{Flow, Task, leftovers, task};
use crate::host::{clock, machine};
use crate::pattern::{Detail, Headline, Part, Point, Staff, Variant};
use crate::record::figure;
use crate::schedule::{Share, Spoke};
use crate::transport::content::{self, Checker};
use crate::transport::{Endpoint, Gather, Gathering, Peer, Span, Tally, with_memory};
use crate::{Result, failed, refused, units};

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
    /// Rank 0 sends, with a thread for each other rank. A step is one message of each thread.
    pub fn variant(self) -> Variant {
        let variant = Variant::new(Headline::Rate, move |point| self.part(point));
        let mut variant = self
            .walk
            .label(variant)
            .choice("mode", self.mode)
            .param("chunks", self.chunks)
            .param("deltas", self.deltas);
        if self.deltas > 0 {
            variant = variant.param("delta_size", self.delta_size);
        }
        variant = variant.param("region", self.region);
        variant.detail = Some(Detail::Phases);
        variant.annotated(move |outcome, _| {
            let records = outcome.messages_per_second.unwrap_or(0.0) * self.records() as f64;
            outcome.figures.insert(figure::RECORDS_PER_SECOND.into(), records);
        })
    }

    fn records(self) -> usize {
        self.chunks + self.deltas
    }

    fn part(self, point: &Point) -> Result<Part> {
        point.world.needs(2)?;
        let (rank, threads) = (point.world.rank, point.world.size() - 1);
        if threads as u64 > crate::options::MAX_THREADS {
            return Err(refused!("the sender has a thread for each other rank; start at most 257"));
        }
        let len =
            point.size.saturating_mul(self.chunks).saturating_add(self.deltas * self.delta_size);
        // A receiver's cache may differ from the sender's, so the check keeps to a part both know.
        const LEAST_DEFAULT: usize = 256 << 20;
        let region =
            self.region.unwrap_or_else(|| (8 * machine::last_level_cache()).max(LEAST_DEFAULT));
        let known = self.region.unwrap_or(LEAST_DEFAULT);
        if known < point.size.max(self.delta_size) {
            return Err(refused!(
                "the region is smaller than a record of {}; give a larger --region",
                units::bytes(point.size as u64)
            ));
        }
        let reach = if point.checking { known } else { region };
        let records = |thread| Records::new(self, point, reach, thread);
        let links = match rank {
            0 => (1..=threads).map(|rank| vec![Peer::to(rank, 0)]).collect(),
            _ => vec![vec![Peer::from(0, rank - 1)]],
        };
        let mut wiring = point.wiring(links);
        wiring.size = len;
        if point.checking {
            let expected = records(rank.saturating_sub(1));
            wiring.checker = Some(Arc::new(Expected(Mutex::new(expected))));
        }
        if rank > 0 {
            let spoke = Spoke { peer: wiring.threads[0][0], share: Share::ALL };
            let task = task!(vec![], Receiver(Stream::new(point, &[spoke], Receiving(len))));
            return Ok(Part::new("receiver", wiring, Task::staff(vec![task])));
        }
        let zero_copy = self.mode == GatherMode::ZeroCopy;
        wiring.gathering = Some(Gathering { region, records: zero_copy.then_some(self.records()) });
        wiring.rotate |= !zero_copy;
        let spans = vec![Span::default(); point.window * self.records()];
        let sender = |thread| Sender {
            zero_copy,
            len,
            per_message: self.records(),
            flow: [Flow::acknowledged(0, true, Share::ALL)],
            records: records(thread),
            spans: spans.clone(),
        };
        let senders: Vec<_> = (0..threads).map(sender).collect();
        let staff: Staff = Box::new(move |connected, resolved| {
            resolved.insert("region".into(), region.into());
            let staffed = connected.endpoints.into_iter().zip(senders);
            staffed
                .map(|(any, sender)| with_memory!(any, endpoint => hire(*endpoint, sender)))
                .collect()
        });
        Ok(Part::new("sender", wiring, staff))
    }
}

/// One thread's records: for chunks and for deltas, their count, their size and their places.
struct Records([(usize, usize, Offsets); 2]);

impl Records {
    fn new(reply: Reply, point: &Point, region: usize, thread: usize) -> Self {
        let kinds = [(0, reply.chunks, point.size), (1, reply.deltas, reply.delta_size)];
        Self(kinds.map(|(kind, count, size)| {
            let seed = content::key((point.visit_seed, thread, kind));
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
    fn send(
        &mut self,
        port: &mut impl Gather,
        steps: u64,
        mut lap: impl FnMut(usize),
    ) -> Result<()> {
        let mut count = self.flow[0].count(steps);
        while count > 0 {
            let messages = count.min((self.spans.len() / self.per_message) as u64) as usize;
            let window = &mut self.spans[..messages * self.per_message];
            for message in window.chunks_exact_mut(self.per_message) {
                self.records
                    .next_message()
                    .zip(&mut *message)
                    .for_each(|(next, span)| *span = next);
                if self.zero_copy {
                    port.describe(message)?;
                }
            }
            lap(0);
            if self.zero_copy {
                port.post_described()?;
            } else {
                let mut window = window.chunks_exact(self.per_message).enumerate();
                window.try_for_each(|(index, message)| port.ledger().pack(index, message))?;
                lap(1);
                port.post_sends(0, messages, || self.len)?;
            }
            port.expect_acknowledgement(0)?;
            lap(2);
            port.reap(0)?;
            lap(3);
            count -= messages as u64;
        }
        Ok(())
    }
}

impl<E: Gather> Job<E> for Sender {
    fn prepare(&mut self, _: &mut E, count: u64) -> Result<()> {
        self.records.draw(self.flow[0].count(count));
        Ok(())
    }

    fn flows(&mut self) -> &mut [Flow] {
        &mut self.flow
    }

    fn run(&mut self, port: &mut E, count: u64) -> Result<Option<u64>> {
        self.send(port, count, |_| ()).map(|()| None)
    }

    fn run_in_phases(&mut self, port: &mut E, count: u64, phases: &mut [u64; 4]) -> Result<()> {
        let mut last = clock::now();
        self.send(port, count, |phase| {
            let now = clock::now();
            phases[phase] += now - std::mem::replace(&mut last, now);
        })
    }
}

/// A stream whose messages hold the region's bytes.
struct Receiver(Stream<Receiving>);

impl<E: Endpoint> Job<E> for Receiver {
    fn prepare(&mut self, port: &mut E, steps: u64) -> Result<()> {
        port.ledger().announce(Job::<E>::flows(self)[0].count(steps));
        Ok(())
    }

    #[inline]
    fn run(&mut self, port: &mut E, steps: u64) -> Result<Option<u64>> {
        self.0.run(port, steps)
    }

    fn flows(&mut self) -> &mut [Flow] {
        Job::<E>::flows(&mut self.0)
    }

    fn check_leftovers(&mut self, port: &mut E, _: u8, landed: Tally) -> Result<u64> {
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
