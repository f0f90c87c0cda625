//! Rank 0's orders, and how each rank carries them out.

use std::rc::Rc;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use itertools::Itertools;
use rankbench::host::ports;
use rankbench::kernel::PingPong;
use rankbench::pattern::{Brief, Engine, Part, Point, Task, Trial};
use rankbench::record::Measure;
use rankbench::transport::{Adapter, Peer};
use rankbench::{Error, Result};
use serde::{Deserialize, Serialize};

use super::flood::Flood;
use super::kernels::{Greeting, Trips};
use super::pace::{Pace, Timing};

/// A rank, and one of its adapters.
pub type End = (usize, Option<usize>);

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Flows from the first end to the second, each with the index of its pace.
    Run {
        flows: Vec<([End; 2], usize)>,
        paces: Vec<Pace>,
        is_timed: bool,
    },
    /// A rank has the same adapter in all its pairs.
    Greet {
        pairs: Vec<[End; 2]>,
        size: usize,
        timeout: Duration,
    },
    Save,
    EndInterval,
    Finish,
}

/// A rank's part of a round: the timing of its flow in or its round trips, and its own packets.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Report {
    pub timing: Option<Timing>,
    /// The seconds for which its flow out ran.
    pub sent: Option<f64>,
    /// Sent, and sent again.
    pub packets: [u64; 2],
}

/// What a dead link has cost is in the reports.
fn despite_dead_links(result: Result<()>) -> Result<()> {
    result.or_else(|error| if matches!(error, Error::Link(_)) { Ok(()) } else { Err(error) })
}

/// Gives rank 0 every rank's report.
pub fn run(
    engine: &mut dyn Engine,
    adapters: &[Adapter],
    flows: &[([End; 2], usize)],
    paces: &[Pace],
    is_timed: bool,
) -> Result<Vec<Report>> {
    let Brief { control, measure, timeout, .. } = engine.brief();
    let own = [0, 1].map(|end| flows.iter().find(|(ends, _)| ends[end].0 == control.rank));
    let (own_ends, pace) = (
        own.iter().flatten().flat_map(|it| it.0),
        own.iter().flatten().next().map_or(0, |it| it.1),
    );
    let adapter = own_ends.clone().find(|end| end.0 == control.rank).and_then(|end| end.1);
    let peers =
        own_ends.filter(|end| end.0 != control.rank).map(|end| Peer::with(end.0, 0)).collect_vec();
    let ([sends, receives], pace @ Pace { size, window, seconds, .. }) =
        (own.map(|it| it.is_some()), paces[pace]);
    let (timing, sent) = (Arc::new(OnceLock::new()), Arc::new(OnceLock::new()));
    let shared = (timing.clone(), sent.clone());
    let cast = move |point: &Point| {
        let (peers, (timing, sent)) = (peers.clone(), shared.clone());
        let (out, inward) = (sends.then_some(0), receives.then_some(usize::from(sends)));
        let task = match measure {
            _ if peers.is_empty() => return Ok(Part::idle(point)),
            Measure::Rate => Task::new(peers, Flood { out, inward, pace, timing, sent }),
            Measure::Latency => Task::new(
                peers,
                Trips { trips: PingPong { leads: sends, lengths: size, inbox: size }, timing },
            ),
        };
        Ok(Part::messaging(point, "member", vec![task]))
    };
    let longest = paces.iter().map(|it| it.seconds).fold(0.0, f64::max);
    let timeout = Duration::from_secs_f64(5.0 + 20.0 * longest).min(timeout / 2);
    let name = adapter.map(|it| &adapters[it].name[..]);
    let packets = || if sends && measure == Measure::Rate { ports::packets(name) } else { [0; 2] };
    let before = packets();
    let trial = Trial {
        cast: Rc::new(cast),
        size,
        window,
        adapter,
        is_checked: false,
        is_timed,
        seconds,
        timeout,
    };
    despite_dead_links(engine.try_out(trial))?;
    let after = packets();
    let packets = [0, 1].map(|at| after[at].saturating_sub(before[at]));
    Ok(control.gather(&Report {
        timing: timing.get().copied(),
        sent: sent.get().copied(),
        packets,
    }))
}

/// Gives rank 0, for every rank, the ranks from which nothing came.
pub fn greet(
    engine: &mut dyn Engine,
    pairs: &[[End; 2]],
    size: usize,
    timeout: Duration,
) -> Result<Vec<Vec<usize>>> {
    let control = engine.brief().control;
    let both_ways = pairs.iter().flat_map(|&[a, b]| [(a, b), (b, a)]);
    let own = both_ways.filter(|(own, _)| own.0 == control.rank).collect_vec();
    let silent = Arc::new(Mutex::new((0..own.len()).collect_vec()));
    let (peers, shared) =
        (own.iter().map(|(_, peer)| Peer::with(peer.0, 0)).collect_vec(), silent.clone());
    let cast = move |point: &Point| match peers.is_empty() {
        true => Ok(Part::idle(point)),
        false => {
            let task = Task::new(peers.clone(), Greeting { size, silent: shared.clone() });
            Ok(Part::messaging(point, "member", vec![task]))
        }
    };
    let adapter = own.first().and_then(|(own, _)| own.1);
    let (cast, seconds) = (Rc::new(cast), timeout.as_secs_f64());
    let trial = Trial {
        cast,
        size,
        window: 1,
        adapter,
        is_checked: true,
        is_timed: false,
        seconds,
        timeout,
    };
    despite_dead_links(engine.try_out(trial))?;
    let silent = silent.lock().expect("a panic ends the job");
    Ok(control.gather(&silent.iter().map(|&link| own[link].1.0).collect_vec()))
}
