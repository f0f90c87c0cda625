//! Chooses a point's window and batch from how fast it runs.
//!
//! All ranks run the same passes. Where each pair has figures and choices of its own, it
//! goes through the motions until every pair is done.

use super::balance::Balance;
use super::measurement::Measurement;
use super::pace::{Pace, default_window, first_window};
use super::pass::Pass;
use super::sample::Samples;
use super::step::Shape;
use super::visit::{Resources, Visit};
use crate::transport::clock;
use crate::{Result, stats};

const WIDEST_WINDOW: usize = 16_384;
/// A window lasts this many empty round trips, so that waiting for its acknowledgement costs 1%.
const ROUND_TRIPS_PER_WINDOW: f64 = 100.0;
/// Within a host a round trip is mostly the CPUs' own work, which a wider window only adds to. So
/// one is tried there only if waiting takes more than this share of a window.
const WAITING_WITHIN_HOST: f64 = 0.5;
/// A sample lasts this many clock readings and this many barriers, so that each costs 1%.
const OVERHEADS_PER_SAMPLE: f64 = 100.0;
const SHORTEST_SAMPLE: f64 = 250e-6;
/// Threads that share CPUs take a while just to get going.
const SHORTEST_CROWDED_SAMPLE: f64 = 2e-3;
/// After other points, large buffers take this many uses to get back into the caches, after
/// the one that fills them.
const WARMING_USES: u64 = 3;
/// A connection between hosts that has rested takes this many windows to get back to its pace.
const WARMING_WINDOWS: u64 = 4;
/// A batch this long is steady.
pub(super) const LONG: f64 = 20e-3;
/// One this long is not repeated to calibrate, nor lengthened to balance flows.
const VERY_LONG: f64 = 1.0;
/// A shaper lets about this much through at once after a rest, which the warm-up has to use up.
const BURST: usize = 128 << 10;
const MOST_DIVISIONS: usize = 8;

/// The seconds of an iteration: until all have ended, and until the quickest flow has.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
struct IterationTime {
    slowest: f64,
    quickest: f64,
}

impl Measurement<'_> {
    /// Whether `flag` holds for any pair. Other points decide by figures that all ranks share.
    pub fn for_any_pair(&self, flag: bool) -> bool {
        if self.spec.is_pairwise() { self.scope.group.control.any(flag, || ()) } else { flag }
    }

    /// The value of the pair's leader, where each pair has its own.
    pub fn of_leader<T>(&self, value: T) -> T
    where
        T: Copy + serde::Serialize + serde::de::DeserializeOwned,
    {
        let Some(partner) = self.partner.filter(|_| self.spec.is_pairwise()) else { return value };
        let theirs = self.scope.group.control.exchange(&[partner.rank], |_| value)[0];
        if partner.leads { value } else { theirs }
    }

    /// The least of a few tries of `count` iterations, since interruptions only add.
    fn time(&mut self, visit: &mut Visit, count: u64) -> Result<IterationTime> {
        let mut least = IterationTime { slowest: f64::MAX, quickest: f64::MAX };
        let mut tries = 1;
        for _ in 0..2 {
            let pass = Pass { time_limit: LONG, ..Pass::untimed(count, tries) };
            let samples = self.pass(visit, pass)?;
            let spans: Vec<_> = match self.spec.is_pairwise() {
                true => samples.own.iter().map(|own| [own.seconds; 2]).collect(),
                false => samples.job.iter().map(|it| [it.span, it.quickest]).collect(),
            };
            for [slowest, quickest] in spans {
                least.slowest = least.slowest.min(slowest / count as f64);
                least.quickest = least.quickest.min(quickest / count as f64);
            }
            least = self.of_leader(least);
            visit.iteration_seconds = least.slowest;
            let seconds = least.slowest * count as f64;
            tries = match seconds {
                _ if self.has_no_partner() => 0,
                ..SHORTEST_SAMPLE => 2,
                ..LONG => 1,
                ..VERY_LONG => self.has_time().into(),
                _ => 0,
            };
            if !self.for_any_pair(tries > 0) {
                break;
            }
        }
        Ok(least)
    }

    /// Times ever longer batches until one takes `enough` seconds. A short one is mostly overhead.
    fn time_at_length(&mut self, visit: &mut Visit, enough: f64) -> Result<IterationTime> {
        let (mut count, mut found) = (visit.granule, None);
        loop {
            let time = self.time(visit, count)?;
            let seconds = time.slowest * count as f64;
            if found.is_none() && (seconds >= enough || self.has_no_partner()) {
                (count, found) = (1, Some(time));
            } else if found.is_none() {
                let longer = count as f64 * (2.0 * enough / seconds).min(1000.0);
                count = (longer as u64).next_multiple_of(visit.granule);
            }
            if !self.for_any_pair(found.is_none()) {
                return Ok(found.unwrap_or(time));
            }
        }
    }

    /// An iteration's time at this size and window, and the iterations that give each link a window.
    fn try_window(
        &mut self,
        resources: &mut Resources,
        size: usize,
        window: usize,
    ) -> Result<(IterationTime, f64)> {
        let shape = Shape { size, window, recurs: false, ..self.timed_shape() };
        self.visit(resources, shape, |point, visit| {
            point.crosses_hosts = visit.crosses_hosts;
            let links = visit.links as f64;
            Ok((point.time_at_length(visit, SHORTEST_SAMPLE / 4.0)?, links))
        })
    }

    /// A window that is not given has the same for each of a link's stripes.
    pub fn choose_window(&mut self, resources: &mut Resources) -> Result<()> {
        self.widen_window(resources)?;
        let stripes = self.admission.stripes;
        if stripes > 1 && self.spec.variant.window.is_none() {
            let even = self.widest_admitted(resources, self.pace.window.next_multiple_of(stripes));
            self.pace.window = self.pace.window.max(even);
        }
        Ok(())
    }

    /// Widens the window until it covers the link's bandwidth times its delay a hundredfold, or
    /// until that no longer pays.
    fn widen_window(&mut self, resources: &mut Resources) -> Result<()> {
        let (size, message) = (self.spec.size as usize, self.admission.message);
        let most =
            self.spec.messages.map_or(WIDEST_WINDOW, |count| WIDEST_WINDOW.min(count as usize));
        self.pace = Pace { window: first_window(message).min(most), ..Pace::default() };
        if let Some(window) = self.spec.variant.window {
            self.pace.window = window;
            return Ok(());
        }
        if self.pace.window == most {
            return Ok(());
        }
        let (empty, links) = self.try_window(resources, if size > 256 { 8 } else { size }, 1)?;
        let trip = empty.slowest * links;
        let (mut time, _) = self.try_window(resources, size, self.pace.window)?;
        let (usual, mut is_settled) = (default_window(message).min(most), self.has_no_partner());
        loop {
            let window = self.pace.window;
            self.pace.iteration_seconds = time.slowest;
            let seconds = time.quickest * links * window as f64;
            let each = (seconds - trip).max(seconds / 16.0) / window as f64;
            let filling = |seconds: f64| (seconds / each).ceil().min(most as f64) as usize;
            let may_widen =
                self.crosses_hosts || window > usual || trip > WAITING_WITHIN_HOST * seconds;
            let wanted = filling(ROUND_TRIPS_PER_WINDOW * trip);
            if !is_settled
                && (wanted <= usual.max(2 * window - 1) || !may_widen || !self.has_time())
            {
                let fewest = if each > LONG { 1 } else { 2 };
                let wanted = wanted.max(filling(SHORTEST_SAMPLE)).max(fewest).next_power_of_two();
                (self.pace.window, is_settled) = (wanted.min(usual).max(window), true);
            }
            if !self.for_any_pair(!is_settled) {
                return Ok(());
            }
            // By iterations, since a library slows down again under too many requests.
            let next = wanted.next_power_of_two().min(4 * window.max(usual)).min(most);
            let wider = if is_settled { 1 } else { next };
            let wider = self.widest_admitted(
                resources,
                if each * wider as f64 > VERY_LONG { wanted.min(wider) } else { wider },
            );
            let (tried, _) = self.try_window(resources, size, wider)?;
            if !is_settled && wider > window && tried.slowest < time.slowest {
                (self.pace.window, time) = (wider, tried);
            } else if !is_settled {
                (self.pace.window, is_settled) = (window.max(usual), true);
            }
        }
    }

    /// The widest window up to `window` that every rank has the queues and the memory for.
    fn widest_admitted(&self, resources: &Resources, window: usize) -> usize {
        let admits = |&window: &usize| {
            let (transport, shape) = (
                &resources.connections.transports[self.spec.transport],
                Shape { window, ..self.timed_shape() },
            );
            transport
                .as_deref()
                .is_ok_and(|it| self.admission.admits(self.scope, self.spec, it, shape))
        };
        let mut halves = std::iter::successors(Some(window), |&it| (it > 1).then_some(it / 2));
        let own = halves.find(admits).unwrap_or(1);
        // Only a rank that has had to narrow it holds the others back.
        let [least] =
            self.scope.group.control.greatest([if own < window { 1.0 / own as f64 } else { 0.0 }]);
        window.min(least.recip().round() as usize)
    }

    /// Sets the batch, the flows' parts in it, the warm-up, and the estimate of an iteration's time.
    pub fn choose_batch(&mut self, visit: &mut Visit) -> Result<()> {
        let (window, message) = (self.pace.window, self.admission.message);
        if let Some(messages) = self.spec.messages {
            // Fixed work is the same in every launch, down to its warm-up.
            let enough = ((4 << 20) / message.max(1)).clamp(window, window.max(1000));
            (self.pace.batch, self.pace.warm_up) = (messages, messages.min(enough as u64));
            let samples = self.pass(visit, Pass::untimed(self.pace.warm_up, 1))?;
            self.pace.iteration_seconds = samples.job[0].span / self.pace.warm_up as f64;
            return Ok(());
        }
        let [precision] = self.scope.group.control.greatest([clock::seconds(clock::precision())]);
        let shortest =
            if self.admission.oversubscribed { SHORTEST_CROWDED_SAMPLE } else { SHORTEST_SAMPLE };
        let barrier = if visit.is_lined_up() { self.scope.barrier_cost() } else { 0.0 };
        let target = shortest
            .max((OVERHEADS_PER_SAMPLE * barrier).min(LONG))
            .max(OVERHEADS_PER_SAMPLE * precision);
        // Choosing the window has just timed it, well enough if one run fills a sample.
        let is_first = self.pace.target == 0.0;
        let known = if is_first { self.pace.iteration_seconds * visit.granule as f64 } else { 0.0 };
        (self.pace.target, self.pace.balance) = (target, Balance::default());
        (self.pace.clock_seconds, self.pace.buffers) = (precision, visit.buffers());
        self.crosses_hosts = visit.crosses_hosts;
        visit.workers.set_quotas(&self.pace.balance.quotas);
        if self.for_any_pair(known < 2.0 * target && !self.has_no_partner()) {
            self.pace.iteration_seconds = self.time_at_length(visit, target / 4.0)?.slowest;
        }
        let iterations =
            if self.has_no_partner() { 1.0 } else { target / self.pace.iteration_seconds };
        self.set_batch((iterations as u64).max(1).next_multiple_of(visit.granule));
        if visit.has_rivals { self.balance_flows(visit) } else { Ok(()) }
    }

    fn set_batch(&mut self, batch: u64) {
        let Pace { window, iteration_seconds, .. } = self.pace;
        let within =
            |iterations: u64, seconds: f64| iterations.min((seconds / iteration_seconds) as u64);
        let warming = match self.crosses_hosts {
            true => batch.max(WARMING_WINDOWS * window as u64),
            false => (batch / 4).max(WARMING_USES * self.pace.buffers),
        };
        let for_caches = within(warming, LONG / 2.0);
        let for_shapers = within(self.burst(), VERY_LONG / 4.0);
        // A single iteration that takes long has all the warming that it needs from the check before it.
        let least = u64::from(iteration_seconds < VERY_LONG / 4.0);
        (self.pace.batch, self.pace.warm_up) = (batch, for_caches.max(for_shapers).max(least));
    }

    /// The messages that a shaper on the way may let through at once.
    fn burst(&self) -> u64 {
        let has_shapers = self.crosses_hosts && self.is_rate();
        // However small a message is, it takes a header or a frame.
        if has_shapers { BURST.div_ceil(self.admission.message.max(64)) as u64 } else { 0 }
    }

    fn balance_flows(&mut self, visit: &mut Visit) -> Result<()> {
        let mut before = f64::INFINITY;
        for _ in 0..MOST_DIVISIONS {
            visit.iteration_seconds = self.pace.iteration_seconds;
            let pass = Pass { time_limit: VERY_LONG / 4.0, ..Pass::untimed(self.pace.batch, 3) };
            // A stall in a lone batch would pass for a slow flow.
            loop {
                let Samples { job, flow_spans, .. } = self.pass(visit, pass)?;
                let batches = self.pace.balance.observe(flow_spans);
                if batches > 1 || job[0].span > 4.0 * VERY_LONG || !self.has_time() {
                    break;
                }
            }
            // What does not get better is noise.
            match self.divide_work(visit) {
                Some(imbalance) if imbalance < before && self.has_time() => before = imbalance,
                _ => break,
            }
        }
        Ok(())
    }

    /// Gives the imbalance that it has mended, if there was one.
    fn divide_work(&mut self, visit: &mut Visit) -> Option<f64> {
        let Pace { batch, target, .. } = self.pace;
        let longest = (8.0 * target.max(batch as f64 * self.pace.iteration_seconds)).min(VERY_LONG);
        let lengths = [target, longest.min(self.time_left() / stats::MIN_ROUNDS as f64)];
        // A driver does not revise its division, so a quick flow may be left with a slow one's work.
        let bursts = if self.spec.variant.driver.is_some() { 6 } else { 1 };
        let (control, burst) = (self.scope.group.control, bursts * self.burst());
        let division =
            self.pace.balance.revise(control, &mut visit.workers, batch, lengths, burst)?;
        self.pace.iteration_seconds = division.seconds / division.iterations as f64;
        self.set_batch(division.iterations);
        Some(division.imbalance)
    }

    /// Makes a batch take about so many seconds, for a point that runs without a pause.
    pub fn resize_batch(&mut self, visit: &Visit, seconds: f64) {
        let iterations =
            (seconds / self.pace.iteration_seconds / visit.granule as f64).round() as u64;
        (self.pace.batch, self.pace.target) = (iterations.max(1) * visit.granule, seconds);
        self.pace.balance.forget();
    }

    /// Keeps it so, and its flows active throughout, by the samples of a pass.
    pub fn keep_batch_near(&mut self, visit: &mut Visit, seconds: f64, samples: Samples) {
        let spans = samples.job.iter().map(|sample| sample.span).collect::<Vec<_>>();
        let Some(taken) = stats::median(&spans) else { return };
        self.pace.iteration_seconds = taken / self.pace.batch as f64;
        visit.iteration_seconds = self.pace.iteration_seconds;
        // Where only some flows have slowed down, a shorter batch would starve the others.
        let is_balanced = !visit.has_rivals
            || self.pace.balance.observe(samples.flow_spans) < 3
            || self.divide_work(visit).is_none();
        let can_shrink = self.pace.batch > visit.granule;
        if is_balanced && (taken < seconds / 2.0 || (taken > 4.0 * seconds && can_shrink)) {
            self.resize_batch(visit, seconds);
        }
    }

    /// Follows a link that changes its speed after it was calibrated, by the samples of a pass.
    pub fn follow(&mut self, visit: &mut Visit, spans: &[f64], flow_spans: Vec<Vec<f64>>) {
        let Pace { batch, iteration_seconds, target, .. } = self.pace;
        let (planned, taken) = (batch as f64 * iteration_seconds, stats::median(spans));
        self.pace.iteration_seconds =
            taken.map_or(iteration_seconds, |seconds| seconds / batch as f64);
        let is_off = |seconds: f64| seconds > LONG.max(4.0 * planned) || seconds < target / 4.0;
        if self.spec.messages.is_none() && taken.is_none_or(is_off) {
            self.pace.batch = 0;
        } else if visit.has_rivals && self.pace.balance.observe(flow_spans) >= 3 {
            self.divide_work(visit);
        }
    }
}
