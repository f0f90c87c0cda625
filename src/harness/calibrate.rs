//! Chooses a point's window and batch from how fast it runs.
//!
//! All ranks run the same passes. In a pairwise survey each pair has figures and choices of its
//! own, and goes through the motions until every pair is done.

use super::balance::Balance;
use super::crew::Pass;
use super::reduce::Findings;
use super::sample::Samples;
use super::session::Session;
use super::track::Track;
use crate::host::clock;
use crate::pattern::Visit;
use crate::{Result, stats};

const DEFAULT_WINDOW: usize = 64;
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
/// After other points, large buffers take this many uses to get back into the caches.
const WARMING_WINDOWS: u64 = 4;
/// A batch this long is steady.
pub(super) const LONG: f64 = 20e-3;
/// One this long is not repeated to calibrate, nor lengthened to balance flows.
const VERY_LONG: f64 = 1.0;
/// A shaper lets about this much through at once after a rest, which the warm-up has to use up.
const BURST: usize = 128 << 10;
const MOST_DIVISIONS: usize = 8;

/// What has been chosen for a point, or for one pairing of a survey.
#[derive(Default)]
pub(super) struct Pace {
    pub window: usize,
    /// Steps in a sample; zero until it has been chosen.
    pub batch: u64,
    pub warm_up: u64,
    pub step_seconds: f64,
    /// The seconds that a sample should take at least.
    target: f64,
    pub balance: Balance,
}

/// The seconds of a step: until all have ended, and until the quickest flow has.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
struct StepTime {
    slowest: f64,
    quickest: f64,
}

fn fitting_window(bytes: usize, message: usize, fewest: usize) -> usize {
    1 << (bytes / message.max(1)).clamp(fewest, DEFAULT_WINDOW).ilog2()
}

/// The window to start from, which is short even on a slow link.
pub(super) fn first_window(message: usize) -> usize {
    fitting_window(256 << 10, message, 1)
}

/// The widest window that is chosen without a trial: at most 32 MiB, if that is two messages.
pub(super) fn default_window(message: usize) -> usize {
    fitting_window(32 << 20, message, if message > 256 << 20 { 1 } else { 2 })
}

impl Track<'_> {
    /// Whether `flag` holds for any pair. Other points decide by figures that all ranks share.
    pub fn for_any_pair(&self, flag: bool) -> bool {
        if self.spec.is_pairwise() { self.bench.site.control.any(flag, || ()) } else { flag }
    }

    /// The value of the pair's leader, in a pairwise survey.
    pub fn of_leader<T>(&self, value: T) -> T
    where
        T: Copy + serde::Serialize + serde::de::DeserializeOwned,
    {
        let Some(partner) = self.partner.filter(|_| self.spec.is_pairwise()) else { return value };
        let theirs = self.bench.site.control.exchange(&[partner.rank], |_| value)[0];
        if partner.leads { value } else { theirs }
    }

    /// The least of a few tries of `count` steps, since interruptions only add.
    fn time(&mut self, session: &mut Session, count: u64) -> Result<StepTime> {
        let mut least = StepTime { slowest: f64::MAX, quickest: f64::MAX };
        let mut tries = 1;
        for _ in 0..2 {
            let pass = Pass { time_limit: LONG, ..Pass::untimed(count, tries) };
            let samples = session.pass(pass, &mut Findings::default())?;
            let spans: Vec<_> = match self.spec.is_pairwise() {
                true => samples.own.iter().map(|own| [own.seconds; 2]).collect(),
                false => samples.job.iter().map(|it| [it.span, it.quickest]).collect(),
            };
            for [slowest, quickest] in spans {
                least.slowest = least.slowest.min(slowest / count as f64);
                least.quickest = least.quickest.min(quickest / count as f64);
            }
            least = self.of_leader(least);
            session.step_seconds = least.slowest;
            let seconds = least.slowest * count as f64;
            tries = match seconds {
                _ if self.is_idle_in_survey() => 0,
                ..LONG => 2,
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
    fn time_at_length(&mut self, session: &mut Session, enough: f64) -> Result<StepTime> {
        let (mut count, mut found) = (session.granule, None);
        loop {
            let time = self.time(session, count)?;
            let seconds = time.slowest * count as f64;
            if found.is_none() && (seconds >= enough || self.is_idle_in_survey()) {
                (count, found) = (1, Some(time));
            } else if found.is_none() {
                let longer = count as f64 * (2.0 * enough / seconds).min(1000.0);
                count = (longer as u64).next_multiple_of(session.granule);
            }
            if !self.for_any_pair(found.is_none()) {
                return Ok(found.unwrap_or(time));
            }
        }
    }

    /// A step's time at this size and window, and the steps that give each link a window.
    fn try_window(&mut self, size: usize, window: usize) -> Result<(StepTime, f64)> {
        let visit = Visit { size, window, ..self.timed_visit() };
        self.visit(visit, |track, session| {
            track.crosses_hosts = session.crosses_hosts;
            let links = session.links as f64;
            Ok((track.time_at_length(session, SHORTEST_SAMPLE / 4.0)?, links))
        })
    }

    /// Widens the window until it covers the link's bandwidth times its delay a hundredfold, or
    /// until that no longer pays.
    pub fn choose_window(&mut self) -> Result<()> {
        let (size, message) = (self.spec.size as usize, self.plan.message);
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
        let (empty, links) = self.try_window(if size > 256 { 8 } else { size }, 1)?;
        let trip = empty.slowest * links;
        let (mut time, _) = self.try_window(size, self.pace.window)?;
        let (usual, mut is_settled) = (default_window(message).min(most), self.is_idle_in_survey());
        loop {
            let window = self.pace.window;
            self.pace.step_seconds = time.slowest;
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
            // By steps, since a library slows down again under too many requests.
            let next = wanted.next_power_of_two().min(4 * window.max(usual)).min(most);
            let wider = if is_settled { 1 } else { next };
            let wider = self.widest_admitted(if each * wider as f64 > VERY_LONG {
                wanted.min(wider)
            } else {
                wider
            });
            let (tried, _) = self.try_window(size, wider)?;
            if !is_settled && wider > window && tried.slowest < time.slowest {
                (self.pace.window, time) = (wider, tried);
            } else if !is_settled {
                (self.pace.window, is_settled) = (window.max(usual), true);
            }
        }
    }

    /// The widest window up to `window` that every rank has the queues and the memory for.
    fn widest_admitted(&self, window: usize) -> usize {
        let admits = |&window: &usize| {
            self.bench.admits(self.spec, self.plan, Visit { window, ..self.timed_visit() })
        };
        let mut halves = std::iter::successors(Some(window), |&it| (it > 1).then_some(it / 2));
        let own = halves.find(admits).unwrap_or(1);
        // Only a rank that has had to narrow it holds the others back.
        let [least] =
            self.bench.site.control.greatest([if own < window { 1.0 / own as f64 } else { 0.0 }]);
        window.min(least.recip().round() as usize)
    }

    /// Sets the batch, the flows' parts in it, the warm-up, and the estimate of a step's time.
    pub fn choose_batch(&mut self, session: &mut Session) -> Result<()> {
        let (window, message) = (self.pace.window, self.plan.message);
        if let Some(messages) = self.spec.messages {
            // Fixed work is the same in every launch, down to its warm-up.
            let enough = ((4 << 20) / message.max(1)).clamp(window, window.max(1000));
            (self.pace.batch, self.pace.warm_up) = (messages, messages.min(enough as u64));
            let samples =
                session.pass(Pass::untimed(self.pace.warm_up, 1), &mut Findings::default())?;
            self.pace.step_seconds = samples.job[0].span / self.pace.warm_up as f64;
            return Ok(());
        }
        let [precision] = self.bench.site.control.greatest([clock::seconds(clock::precision())]);
        let shortest =
            if self.plan.oversubscribed { SHORTEST_CROWDED_SAMPLE } else { SHORTEST_SAMPLE };
        let barrier = if session.is_lined_up() { self.bench.barrier_cost() } else { 0.0 };
        let target = shortest
            .max((OVERHEADS_PER_SAMPLE * barrier).min(LONG))
            .max(OVERHEADS_PER_SAMPLE * precision);
        // Choosing the window has just timed it, well enough if it is long.
        let is_first = self.pace.target == 0.0;
        let known = if is_first { self.pace.step_seconds * session.granule as f64 } else { 0.0 };
        (self.pace.target, self.pace.balance) = (target, Balance::default());
        session.set_quotas(&self.pace.balance.quotas);
        if self.for_any_pair(known < LONG.max(target) && !self.is_idle_in_survey()) {
            self.pace.step_seconds = self.time_at_length(session, target / 4.0)?.slowest;
        }
        let steps = if self.is_idle_in_survey() { 1.0 } else { target / self.pace.step_seconds };
        self.set_batch((steps as u64).max(1).next_multiple_of(session.granule));
        if session.has_rivals { self.balance_flows(session) } else { Ok(()) }
    }

    fn set_batch(&mut self, batch: u64) {
        let Pace { window, step_seconds, .. } = self.pace;
        let within = |steps: u64, seconds: f64| steps.min((seconds / step_seconds) as u64);
        let for_caches = within(batch.max(WARMING_WINDOWS * window as u64), LONG / 2.0);
        let for_shapers = within(self.burst(), VERY_LONG / 4.0);
        // A single step that takes long has all the warming that it needs from the check before it.
        let least = u64::from(step_seconds < VERY_LONG / 4.0);
        (self.pace.batch, self.pace.warm_up) = (batch, for_caches.max(for_shapers).max(least));
    }

    /// The messages that a shaper on the way may let through at once.
    fn burst(&self) -> u64 {
        let has_shapers = self.crosses_hosts && self.is_rate();
        // However small a message is, it takes a header or a frame.
        if has_shapers { BURST.div_ceil(self.plan.message.max(64)) as u64 } else { 0 }
    }

    fn balance_flows(&mut self, session: &mut Session) -> Result<()> {
        let mut before = f64::INFINITY;
        for _ in 0..MOST_DIVISIONS {
            session.step_seconds = self.pace.step_seconds;
            let pass = Pass { time_limit: VERY_LONG / 4.0, ..Pass::untimed(self.pace.batch, 3) };
            // A stall in a lone batch would pass for a slow flow.
            loop {
                let Samples { job, flow_spans, .. } =
                    session.pass(pass, &mut Findings::default())?;
                let batches = self.pace.balance.observe(flow_spans);
                if batches > 1 || job[0].span > 4.0 * VERY_LONG || !self.has_time() {
                    break;
                }
            }
            // What does not get better is noise.
            match self.divide_work(session) {
                Some(imbalance) if imbalance < before && self.has_time() => before = imbalance,
                _ => break,
            }
        }
        Ok(())
    }

    /// Gives the imbalance that it has mended, if there was one.
    fn divide_work(&mut self, session: &mut Session) -> Option<f64> {
        let Pace { batch, target, .. } = self.pace;
        let longest = (8.0 * target.max(batch as f64 * self.pace.step_seconds)).min(VERY_LONG);
        let lengths = [target, longest.min(self.time_left() / stats::MIN_ROUNDS as f64)];
        // A survey does not revise its division, so a quick flow may be left with a slow one's work.
        let bursts = if self.spec.variant.survey.is_some() { 6 } else { 1 };
        let (control, burst) = (self.bench.site.control, bursts * self.burst());
        let division = self.pace.balance.revise(control, session, batch, lengths, burst)?;
        self.pace.step_seconds = division.seconds / division.steps as f64;
        self.set_batch(division.steps);
        Some(division.imbalance)
    }

    /// Follows a link that changes its speed after it was calibrated, by the samples of a pass.
    pub fn follow(&mut self, session: &mut Session, spans: &[f64], flow_spans: Vec<Vec<f64>>) {
        let Pace { batch, step_seconds, target, .. } = self.pace;
        let (planned, taken) = (batch as f64 * step_seconds, stats::median(spans));
        self.pace.step_seconds = taken.map_or(step_seconds, |seconds| seconds / batch as f64);
        let is_off = |seconds: f64| seconds > LONG.max(4.0 * planned) || seconds < target / 4.0;
        if self.spec.messages.is_none() && taken.is_none_or(is_off) {
            self.pace.batch = 0;
        } else if session.has_rivals && self.pace.balance.observe(flow_spans) >= 3 {
            self.divide_work(session);
        }
    }
}
