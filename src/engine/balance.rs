//! Gives each flow as much work as lets all end together. With equal work the quick ones would sit
//! idle, and the slow ones would have the network to themselves.

use itertools::Itertools;

use super::workers::{FlowName, Quotas, Workers};
use crate::pattern::Quota;
use crate::transport::Control;

/// Flows whose times are within this factor end together.
const TOGETHER: f64 = 1.03;
/// From this factor on they end apart, even if the quick one has stalled now and then.
const FAR_APART: f64 = 1.5;
/// The directions of a link keep pace unless one is this many times slower. Where they share a
/// connection, either may wait for all of the other's window, and take twice as long by chance.
const ALIKE: f64 = 2.5;
const KEPT_BATCHES: usize = 32;
/// How far whole messages may put a flow off its pace.
const ROUNDING: f64 = 0.015;
/// The messages that may be added to the slowest flow's to make the others' come out whole.
const EXTRA_MESSAGES: [f64; 9] = [0.0, 1.0, 2.0, 3.0, 5.0, 7.0, 11.0, 19.0, 33.0];

#[derive(Default)]
pub(super) struct Balance {
    pub quotas: Quotas,
    /// The flows' times in the latest batches with these quotas.
    batches: Vec<Vec<f64>>,
    /// How many times in a row each flow has been late.
    lateness: Vec<i32>,
}

/// A new division of the work.
pub(super) struct Division {
    /// The messages of the quickest flow, and the seconds that all should take.
    pub iterations: u64,
    pub seconds: f64,
    /// How many times longer than the first flow the last one took before.
    pub imbalance: f64,
}

/// The messages a second of a flow while all are active, as far as one batch shows it. A starved
/// flow speeds up once the others are done, so one that stays late loses more each time.
fn rate(messages: u64, seconds: f64, first_end: f64, times_late: i32) -> f64 {
    let gain = 2f64.powi((times_late - 1).clamp(0, 3));
    messages as f64 / seconds * (first_end / seconds).powf(gain - 1.0).max(0.5)
}

fn quartiles(times: &[f64]) -> [f64; 3] {
    let (sorted, last) =
        (times.iter().sorted_by(|a, b| a.total_cmp(b)).collect_vec(), times.len() - 1);
    [last / 4, last / 2, last - last / 4].map(|index| *sorted[index])
}

/// A flow's messages in a batch, and its time in each.
type Observed = (u64, Vec<f64>);

/// Gives a direction the pace of the slower of the two, if they are alike.
fn keep_pace((messages, times): &mut Observed, (their_messages, their_times): &Observed) {
    let scale = *messages as f64 / *their_messages as f64;
    let ratio = quartiles(times)[1] / (scale * quartiles(their_times)[1]);
    if (1.0 / ALIKE..=ALIKE).contains(&ratio) {
        times.iter_mut().zip(their_times).for_each(|(own, theirs)| *own = own.max(scale * theirs));
    }
}

impl Balance {
    /// Takes note of some batches, and says how many there are to go by.
    pub fn observe(&mut self, flow_spans: Vec<Vec<f64>>) -> usize {
        self.batches.extend(flow_spans);
        self.batches.drain(..self.batches.len().saturating_sub(KEPT_BATCHES));
        self.batches.len()
    }

    /// For when batches change their length.
    pub fn forget(&mut self) {
        self.batches.clear();
    }

    /// Divides the work anew if the batches of `iterations` show that flows end apart, and not only by
    /// noise. A batch then takes `shortest` seconds or more, and over `longest` only if it must.
    /// The slowest flow gets a `burst` of messages if that fits: it rests between batches.
    pub fn revise(
        &mut self,
        control: &Control,
        workers: &mut Workers,
        iterations: u64,
        [shortest, longest]: [f64; 2],
        burst: u64,
    ) -> Option<Division> {
        let timed = workers.flows().filter(|(_, flow)| flow.keeps_time);
        let flows = timed.map(|(name, flow)| (name, flow.count(iterations))).collect_vec();
        let observed = flows.iter().enumerate().map(|(flow, &(_, messages))| {
            (messages, self.batches.iter().map(|batch| batch[flow]).collect_vec())
        });
        let mut observed = observed.collect_vec();
        if let Some(peer) = workers.role.timed_by {
            let opposite = control.exchange(&[peer], |_| observed.clone()).remove(0);
            observed.iter_mut().zip(&opposite).for_each(|(own, opposite)| keep_pace(own, opposite));
        }
        let times = observed.iter().map(|(_, times)| quartiles(times)).collect_vec();
        let [latest_low, last_end, first_end, earliest_high] = greatest(
            control,
            times.iter().map(|&[low, middle, high]| [low, middle, 1.0 / middle, 1.0 / high]),
        );
        let first_end = first_end.recip();
        if latest_low * earliest_high <= TOGETHER && latest_low <= FAR_APART * first_end {
            self.lateness.clear();
            return None;
        }
        self.batches.clear();
        self.lateness.resize(flows.len(), 0);
        let paces = itertools::izip!(&flows, &times, &mut self.lateness);
        let rates = paces.map(|(&(_, messages), &[_, seconds, _], late)| {
            *late = if seconds > first_end * TOGETHER { *late + 1 } else { 0 };
            rate(messages, seconds, first_end, *late)
        });
        let rates = rates.collect_vec();

        let [quickest, longest_message] = greatest(control, rates.iter().map(|&it| [it, 1.0 / it]));
        let shortest = shortest.max((burst as f64 * longest_message).min(longest));
        let least = (shortest.max(workers.window as f64 / quickest) / longest_message).round();
        let lengths = EXTRA_MESSAGES.map(|extra| (least.max(1.0) + extra) * longest_message);
        let error = |messages: f64| (messages.round() / messages - 1.0).abs();
        let errors = greatest(control, rates.iter().map(|rate| lengths.map(|it| error(it * rate))));
        let choices = lengths.into_iter().zip(errors.map(|error| error.max(ROUNDING)));
        let (seconds, _) = choices
            .filter(|&(length, _)| length <= longest.max(lengths[0]))
            .min_by(|a, b| a.1.total_cmp(&b.1))?;

        let messages = |rate: f64| ((seconds * rate).round() as u64).max(1);
        let iterations = messages(quickest);
        let quotas = flows.iter().zip(rates);
        let quotas =
            quotas.map(|(&(name, _), rate)| (name, Quota { messages: messages(rate), iterations }));
        self.quotas = quotas.collect();
        self.share_with_peers(control, &workers.role.peers);
        workers.set_quotas(&self.quotas);
        Some(Division { iterations, seconds, imbalance: last_end / first_end })
    }

    fn share_with_peers(&mut self, control: &Control, peers: &[usize]) {
        let theirs = |(name, quota): (&FlowName, &Quota)| {
            (name.peer_rank, (name.at_peer(control.rank), *quota))
        };
        let by_peer = self.quotas.iter().map(theirs).into_group_map();
        let told = control.exchange(peers, |peer| by_peer.get(&peer).cloned().unwrap_or_default());
        self.quotas.extend(told.into_iter().flatten());
    }
}

/// The greatest of each figure, over the flows of all ranks.
fn greatest<const N: usize>(control: &Control, flows: impl Iterator<Item = [f64; N]>) -> [f64; N] {
    control
        .greatest(flows.fold([0.0; N], |all, own| std::array::from_fn(|at| all[at].max(own[at]))))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two flows share a cable, of which the second gets a tenth while the first is active.
    #[test]
    fn a_starved_flow_comes_down_to_its_share_in_a_few_tries() {
        let mut work = [1e6, 1e6];
        for times_late in 1..=5 {
            let (first_end, last_end) = (work[0] / 0.9, work[0] + work[1]);
            work = [(0, first_end, 0), (1, last_end, times_late)]
                .map(|(flow, end, late)| 1e6 * rate(work[flow] as u64, end, first_end, late));
        }
        assert!((0.09..0.11).contains(&(work[1] / (work[0] + work[1]))), "{work:?}");
    }
}
