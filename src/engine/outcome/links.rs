//! What a driver's links add to an outcome.

use itertools::Itertools;

use crate::pattern::Summary;
use crate::record::{LinkOutcome, Links, Measure, Outcome, flag};
use crate::stats;

pub(super) fn links(outcome: &mut Outcome, found: &Summary) {
    let links = found.links.iter();
    outcome.links = links.clone().copied().sorted_unstable_by_key(|it| (it.from, it.to)).collect();
    // A rank's time here mixes its partners', so it singles nobody out, and shows no stalls.
    outcome.slowest_rank = None;
    outcome.flags.retain(|word| word != flag::STALLS);
    if found.has_stalls || links.clone().any(|it| stats::has_stalls(it.judged_time(), it.time)) {
        outcome.flags.insert(0, flag::STALLS.into());
    }
    let windows = links.clone().filter_map(|link| link.window).sorted_unstable().collect_vec();
    outcome.resolved.extend(windows.get(windows.len() / 2).map(|&it| ("window".into(), it.into())));
    if outcome.description.links == Some(Links::All) {
        let median = |of: fn(&LinkOutcome) -> Option<f64>| {
            stats::median(&links.clone().filter_map(of).collect_vec())
        };
        outcome.sustained_messages_per_second = median(|link| link.sustained_messages_per_second);
        outcome.sustained_bytes_per_second = median(|link| link.sustained_bytes_per_second);
    }
    outcome.diagnosis = found.diagnosis.clone();
    if let (true, Some(diagnosis)) = (outcome.is_loaded(), &mut outcome.diagnosis) {
        diagnosis.hosts.iter_mut().for_each(|it| it.is_suspect = false);
        diagnosis.uplinks.iter_mut().for_each(|it| it.is_suspect = false);
    }
    // Its flows cross hosts, are each one sustained figure, and may have sent a message in pieces.
    if matches!(outcome.description.links, Some(Links::Hosts | Links::Changing)) {
        outcome.flags.retain(|word| word != flag::SAME_HOST && word != flag::IMPRECISE);
        outcome.bytes_per_second = outcome.messages_per_second.map(|it| it * outcome.size as f64);
        let is_rate = outcome.measure == Measure::Rate;
        outcome.sustained_messages_per_second = outcome.messages_per_second.filter(|_| is_rate);
        outcome.sustained_bytes_per_second = outcome.bytes_per_second.filter(|_| is_rate);
    }
}
