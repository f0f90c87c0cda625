//! What a limit judges of a point besides its headline.

use crate::points::{self, Pair};
use crate::record::{LinkOutcome, Links, Outcome, RankOutcome, Record};

/// A figure, and the hosts that answer for it.
pub(super) type Part<'a> = (Pair, Vec<&'a str>);

/// The pairs of `record.results[result]`. Where it has a diagnosis, only figures taken alone count:
/// each host's, each suspect's, and those of the links that no suspect explains.
pub(super) fn parts<'a>(record: &'a Record, result: usize, outcome: &'a Outcome) -> Vec<Part<'a>> {
    let ends = |pair: Pair| (pair, pair.ranks.map(|rank| record.host(rank)).into());
    let taking = |seconds, ranks| Pair::new(outcome, ranks, seconds);
    if outcome.description.links == Some(Links::Changing) {
        let own = |it: &RankOutcome| {
            let seconds = it.worst_interval.as_ref()?.speed.seconds();
            Some((taking(seconds, [it.rank; 2]), vec![record.host(it.rank)]))
        };
        return outcome.per_rank.iter().filter_map(own).collect();
    }
    let Some(diagnosis) = &outcome.diagnosis else {
        return points::pairs(outcome).into_iter().map(ends).collect();
    };
    let hosts = diagnosis
        .hosts
        .iter()
        .filter_map(|it| Some((taking(it.time?, [0; 2]), vec![&it.host[..]])));
    let suspects = record.suspects.iter().filter(|it| it.result == Some(result)).filter_map(|it| {
        Some((
            taking(it.messages_per_second?.recip(), [0; 2]),
            it.hosts.iter().map(String::as_str).collect(),
        ))
    });
    let link = |it: &LinkOutcome| {
        it.alone_time.map_or(Pair::of_link(it), |time| taking(time, [it.from, it.to]))
    };
    let links = outcome.links.iter().filter(|it| !it.is_unjudged).map(link).map(ends);
    hosts.chain(suspects).chain(links).collect()
}
