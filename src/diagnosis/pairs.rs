//! Judges the links of a full map. Those that read slow, and that no host or group explains, are
//! cleared like ports: in parallel, and then alone.

use std::collections::HashSet;

use itertools::Itertools;

use super::concurrency::Concurrency;
use super::confirm::Hearing;
use super::fabric::Flow;
use super::findings::{Part, Side, Symptom};
use super::inquiry::Inquiry;
use super::norm::FAULTY;
use crate::units::counted;

/// With so much evidence against it, a link is left to be heard.
const DOUBT: f64 = 6.0;
/// How many links are heard alone, the worst first.
const MOST_HEARD: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub flow: Flow,
    /// While other pairs ran.
    pub rate: f64,
    /// Where nothing disturbed it, if it had to be measured again.
    pub alone: Option<f64>,
    /// It has no such figure, although it is slow: a host or a group explains that, or too many are.
    pub is_unjudged: bool,
}

impl Inquiry<'_> {
    /// `links` are of one kind, and none is explained yet. Those at `enough` need no second look.
    /// One that `has_weak_end`, which was neither cleared nor blamed, must be far too slow. Gives
    /// notes on those that were not heard.
    pub async fn judge_links(
        &mut self,
        links: &mut [&mut Link],
        enough: f64,
        has_weak_end: &dyn Fn(Flow) -> bool,
    ) -> Vec<String> {
        self.purpose = "measuring slow links again";
        let (slow, quick): (Vec<_>, Vec<_>) = (0..links.len())
            .partition(|&at| !self.is_quick(links[at].rate * self.norm.rate / enough));
        let mut open = self.shuffled(slow).into_iter().map(|at| (at, 0.0)).collect_vec();
        let (mut concurrency, mut left) = (Concurrency::new(self.size() / 4), vec![]);
        while !open.is_empty() {
            let (mut taken, mut round) = (HashSet::new(), vec![]);
            // From the end, where taking one out is cheap.
            for at in (open.len().saturating_sub(4 * self.size())..open.len()).rev() {
                let flow = links[open[at].0].flow;
                if round.len() < concurrency.flows()
                    && !flow.iter().any(|port| taken.contains(port))
                {
                    taken.extend(flow);
                    round.push(open.swap_remove(at));
                }
            }
            let rates = self.run(&round.iter().map(|it| links[it.0].flow).collect_vec()).await;
            let more = concurrency
                .follow(rates.len(), rates.iter().filter(|&&it| self.is_quick(it)).count());
            for ((at, doubt), rate) in round.into_iter().zip(rates) {
                match doubt + more {
                    _ if self.is_quick(rate) => links[at].alone = Some(rate),
                    DOUBT.. => left.push((at, rate)),
                    doubt => open.push((at, doubt)),
                }
            }
        }
        let at_speed = quick.iter().map(|&at| links[at].rate * self.norm.rate / enough);
        let again = links.iter().filter_map(|it| it.alone).chain(left.iter().map(|it| it.1));
        self.norm.observe(at_speed.chain(again).collect_vec());

        left.sort_by(|a, b| a.1.total_cmp(&b.1));
        let cleared = (0..links.len()).filter(|&at| links[at].alone.is_some());
        let (mut controls, mut note) = (self.shuffled(quick.into_iter().chain(cleared)), None);
        // No few parts are at fault then: the uplinks may be built slower than the hosts' cables.
        // Links that are far below even those are still heard.
        if 3 * left.len() > links.len().max(12) {
            let least = FAULTY * left[left.len() / 2].1;
            let usual = left.split_off(left.partition_point(|it| it.1 < least));
            usual.iter().for_each(|&(at, rate)| links[at].alone = Some(rate));
            controls = self.shuffled(usual.iter().map(|it| it.0));
            note = Some(format!(
                "{} of {} links are slower than the best even alone, which is taken for the fabric's design",
                usual.len(),
                links.len()
            ));
        }
        let controls = controls.into_iter().take(16).map(|at| links[at].flow).collect_vec();
        let mut heard = HashSet::new();
        left.iter().for_each(|&(at, _)| links[at].is_unjudged = true);
        // One link stands for all between the same hosts.
        left.retain(|&(at, _)| heard.insert(self.hosts(links[at].flow)));
        for &(at, _) in left.iter().take(MOST_HEARD) {
            let Hearing { rate, healthy } = self.hear(&[links[at].flow], &controls).await;
            (links[at].alone, links[at].is_unjudged) = (Some(rate), false);
            let is_own = |&healthy: &f64| rate < FAULTY * healthy || !has_weak_end(links[at].flow);
            if let Some(healthy) = healthy.filter(is_own) {
                self.blame(Part::Pair(links[at].flow), Side::Out, Symptom::Slow { rate, healthy });
            }
        }
        let more = left.len().saturating_sub(MOST_HEARD);
        let unheard =
            format!("{} looked slow too, and were not measured alone", counted(more, "more link"));
        note.into_iter().chain((more > 0).then_some(unheard)).collect()
    }
}
