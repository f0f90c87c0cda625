//! Receivers that do not know the size, on the loops of ping-pong and of the stream.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rand::RngExt;
use rankbench::clap::{self, ValueEnum};
use rankbench::kernel::{self, Inbox, Lengths, PingPong, Sending, Stream, side};
use rankbench::pattern::{Flow, Kernel, Part, Point, Task};
use rankbench::schedule::{Direction, Fan, Partner};
use rankbench::transport::{Arrival, Dynamic, Endpoint, Link, Messaging, Peer};
use rankbench::{Result, seed};

/// How each message's size is drawn, from 1 byte up to the point's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum SizeDistribution {
    Fixed,
    Uniform,
    Zipf,
}

/// Sizes repeat after this many, so that every sample can carry the same ones.
const DRAWN_SIZES: usize = 256;

struct Drawn {
    sizes: [usize; DRAWN_SIZES],
    cursor: usize,
}

impl Lengths for Drawn {
    #[inline(always)]
    fn next(&mut self) -> usize {
        self.cursor += 1;
        self.sizes[self.cursor % DRAWN_SIZES]
    }
}

/// A way to receive messages of unknown size.
#[derive(Clone, Copy, Debug)]
pub struct Receiver {
    pub dynamic: Dynamic,
    /// Wait in the library for each message; otherwise poll all links in turn.
    pub blocking: bool,
    pub sizes: SizeDistribution,
}

impl Receiver {
    /// Round trips with the partner, which answers each message with one of the same size.
    pub fn latency(self, point: &Point, partner: Option<Partner>, threads: usize) -> Part {
        let Some(Partner { rank, leads }) = partner else { return Part::idle(point) };
        let task = |thread| {
            let kernel = PingPong { leads, lengths: self.draw(point, thread), inbox: self };
            Task::new(vec![Peer::with(rank, thread)], kernel)
        };
        side(leads, |role| {
            self.receiving(Part::messaging(point, role, (0..threads).map(task).collect()))
        })
    }

    /// Streams into the fan's centre.
    pub fn rate(self, point: &Point, fan: Fan) -> Result<Part> {
        let (threads, sends) =
            (fan.spokes(point.world, Direction::In)?, !fan.is_centre(point.world.rank));
        let links: Arc<[_]> = threads.iter().flatten().map(|_| Progress::default()).collect();
        let (mut first, mut next_thread) = (0, 0..);
        let part = kernel::fan_part(point, &threads, |peers, spokes| {
            let thread = next_thread.next().unwrap_or_default();
            if sends {
                let sending = Sending { lengths: self.draw(point, thread), runs_ahead: true };
                return Task::new(peers, Stream::new(point, spokes, sending));
            }
            let sink = Sink {
                probe: self,
                window: point.window as u64,
                flows: kernel::flows(spokes),
                left: vec![0; spokes.len()],
                first,
                is_shared: threads.len() > 1,
                links: links.clone(),
            };
            first += spokes.len();
            Task::new(peers, sink)
        });
        Ok(self.receiving(part).competing(sends))
    }

    fn receiving(self, mut part: Part) -> Part {
        part.wiring.dynamic = Some(self.dynamic);
        part.in_runs_of(if self.sizes == SizeDistribution::Fixed { 1 } else { DRAWN_SIZES })
    }

    fn draw(self, point: &Point, thread: usize) -> Drawn {
        let (mut random, size) = (
            rand_mt::Mt64::new(seed::derive([point.seed, point.world.rank as u64, thread as u64])),
            point.size,
        );
        let zipf = rand_distr::Zipf::new(size.max(1) as f64, 1.0).expect("positive arguments");
        let sizes = std::array::from_fn(|_| match self.sizes {
            SizeDistribution::Uniform if size > 0 => random.random_range(1..=size),
            SizeDistribution::Zipf => (random.sample(zipf) as usize).min(size),
            _ => size,
        });
        Drawn { sizes, cursor: 0 }
    }
}

impl Inbox for Receiver {
    #[inline(always)]
    fn receive(&mut self, port: &mut impl Messaging) -> Result<Arrival> {
        loop {
            match port.receive_unsized(0, self.blocking)? {
                Some(arrival) => return Ok(arrival),
                None => port.relax(),
            }
        }
    }
}

/// A link's messages so far in this batch. Any thread that takes one counts it.
#[derive(Default)]
#[repr(align(64))]
struct Progress {
    due: AtomicU64,
    arrived: AtomicU64,
}

/// Takes as many messages as were sent towards this thread, with each link's selector as often as
/// that link has messages. Links with equal selectors draw on one stock, which is exactly as large
/// as what their threads ask of it, so every receive is answered whoever takes whose message.
struct Sink {
    probe: Receiver,
    window: u64,
    flows: Vec<Flow>,
    left: Vec<u64>,
    /// Where this thread's links start among the rank's.
    first: usize,
    is_shared: bool,
    links: Arc<[Progress]>,
}

impl Sink {
    /// With one link in the rank there are no turns to take, and no accounts to share.
    #[inline(always)]
    fn drain_only_link(&self, port: &mut impl Messaging, mut left: u64) -> Result<()> {
        let window = self.window;
        while left > 0 {
            port.drain_unsized(left.min(window) as usize, self.probe.blocking)?;
            left = left.saturating_sub(window);
            port.acknowledge(0)?;
        }
        Ok(())
    }

    /// The thread that takes the last message of a window acknowledges it.
    #[inline(always)]
    fn account(&self, port: &mut impl Messaging, link: Link) -> Result<()> {
        let index = self.first + link;
        let progress = &self.links[index.checked_sub(self.links.len()).unwrap_or(index)];
        let arrived = match self.is_shared {
            true => progress.arrived.fetch_add(1, Relaxed) + 1,
            false => {
                let arrived = progress.arrived.load(Relaxed) + 1;
                progress.arrived.store(arrived, Relaxed);
                arrived
            }
        };
        // A division would show in the message rate.
        let into_window = if self.window.is_power_of_two() {
            arrived & (self.window - 1)
        } else {
            arrived % self.window
        };
        if arrived == progress.due.load(Relaxed) {
            progress.arrived.store(0, Relaxed);
        } else if into_window > 0 {
            return Ok(());
        }
        port.acknowledge(link)
    }
}

impl Kernel for Sink {
    fn prepare(&mut self, _: &mut impl Endpoint, iterations: u64) -> Result<()> {
        for flow in &self.flows {
            self.left[flow.link] = flow.count(iterations);
            self.links[self.first + flow.link].due.store(flow.count(iterations), Relaxed);
        }
        Ok(())
    }

    fn flows(&mut self) -> &mut [Flow] {
        &mut self.flows
    }

    #[inline(always)]
    fn run(&mut self, port: &mut impl Endpoint, _: u64) -> Result<()> {
        if self.links.len() == 1 {
            return self.drain_only_link(port, self.left[0]);
        }
        let mut remaining: u64 = self.left.iter().sum();
        while remaining > 0 {
            let before = remaining;
            for link in 0..self.left.len() {
                if self.left[link] == 0 {
                    continue;
                }
                if let Some(arrival) = port.receive_unsized(link, self.probe.blocking)? {
                    self.left[link] -= 1;
                    remaining -= 1;
                    self.account(port, arrival.link)?;
                }
            }
            if remaining == before {
                port.relax();
            }
        }
        Ok(())
    }
}
