//! Without a topology: from the ports that fare worst to the uplinks that are to blame.

use itertools::Itertools;

use super::confirm::Hearing;
use super::fabric::total;
use super::findings::{Part, Side, Symptom};
use super::inquiry::Inquiry;
use super::islands::HELD_BACK;
use super::load::Load;
use super::norm::{mean, median};

/// A port that gets under this share of the median port's rate may be behind a thin uplink.
const LOW: f64 = 0.85;
/// An uplink is thin if it stays under this share of the usual in so many tries.
const THIN: f64 = 0.75;
const TRIES: usize = 5;

impl Inquiry<'_> {
    /// Looks for uplinks that are thin under load.
    pub async fn infer_from_load(&mut self, load: &Load) {
        for side in Side::BOTH {
            loop {
                self.purpose = "looking for thin uplinks";
                let (ranking, size) = (self.ranking(load, side), self.size());
                // With few leaves, a thin one holds back much of the others' traffic too.
                let (most, bar) =
                    if size <= 20 { (size / 2, 0.98) } else { ((size / 6).max(10), LOW) };
                let low = ranking.iter().take(most).filter(|it| it.1 < bar);
                let core = self.sift(low.map(|it| it.0).collect(), side, load).await;
                let mut islands = vec![];
                for island in self.split(&core, side).await {
                    // Sound ports reach each other at full speed too.
                    let is_slow =
                        self.sift(island.clone(), side, load).await.len() > island.len() / 2;
                    islands.extend(is_slow.then_some(island));
                }
                let others = ranking
                    .iter()
                    .map(|it| it.0)
                    .filter(|it| !islands.iter().flatten().contains(it));
                let others = others.collect_vec();
                if !self.look_into(islands, &others, side, load).await {
                    break;
                }
            }
        }
    }

    /// Looks for uplinks that hold even one flow back, behind ends that no flow has cleared.
    pub async fn infer_from_open_ends(&mut self, load: &Load) {
        for side in Side::BOTH {
            let mut core = self.open(side);
            let bar = self.norm.rate * (-3.0 * self.norm.noise).exp();
            core.retain(|&port| {
                !self.end(port, side).is_behind_fault && self.best(port, side) < bar
            });
            // The others behind it have been slow too, unless their first partner was on the leaf.
            let doubt = |port: &usize| self.end(*port, side).doubt;
            let others = (0..self.size()).filter(|it| !core.contains(it));
            let others = others.sorted_by(|a, b| doubt(b).total_cmp(&doubt(a))).collect_vec();
            if core.len() > 1
                || (core.len() == 1 && others.first().is_some_and(|it| doubt(it) > 0.0))
            {
                let islands = self.split(&core, side).await;
                self.look_into(islands, &others, side, load).await;
            }
        }
    }

    /// Runs `ports` with the rest of the fabric idle, and keeps those that are slow even so.
    async fn sift(&mut self, ports: Vec<usize>, side: Side, load: &Load) -> Vec<usize> {
        const MOST_ROUNDS: usize = 6;
        let usual = median(&self.rates_elsewhere(load, &ports));
        let bar = (HELD_BACK * self.norm.rate).min(1.25 * usual);
        // How many more of a port's flows were slow than quick.
        let lead =
            |rates: &[f64]| rates.iter().map(|&it| if it < bar { 1 } else { -1 }).sum::<i32>();
        let mut ports = ports.into_iter().map(|it| (it, vec![])).collect_vec();
        for _ in 0..MOST_ROUNDS {
            if ports.len() < 2 || ports.iter().all(|it| lead(&it.1) >= 2) {
                break;
            }
            let own = ports.iter().map(|it| it.0).collect_vec();
            let rates = self.outward(&own, &own, side).await;
            ports.iter_mut().for_each(|(port, own)| own.extend(rates.get(port).map(|it| it.rate)));
            ports.retain(|it| lead(&it.1) > -2);
        }
        ports.retain(|(_, rates)| lead(rates) > 0 && median(rates) < LOW * usual);
        ports.iter().map(|it| it.0).filter(|_| ports.len() > 1).collect()
    }

    /// The `islands` are slow, and `others` may be on their leaves, the likeliest first. Says whether a
    /// group was blamed.
    async fn look_into(
        &mut self,
        mut islands: Vec<Vec<usize>>,
        others: &[usize],
        side: Side,
        load: &Load,
    ) -> bool {
        let mut has_blamed = false;
        self.grow(&mut islands, others, side).await;
        let (suspects, half) = (islands.concat(), self.size() / 2);
        for group in islands.iter().filter(|it| (2..=half).contains(&it.len())) {
            for side in [side, side.opposite()] {
                // Acknowledgements go the other way, so either side may be what held them back.
                if !self.end(group[0], side).is_behind_fault {
                    has_blamed |= self.judge(group, &suspects, side, load).await;
                }
            }
        }
        has_blamed
    }

    /// Says whether the group was blamed. `suspects` are no partners for it.
    async fn judge(
        &mut self,
        group: &[usize],
        suspects: &[usize],
        side: Side,
        load: &Load,
    ) -> bool {
        let leaf = self.leaves[group[0]];
        group.iter().for_each(|&port| self.leaves[port] = leaf);
        self.clear_within(group).await;
        // Few ends are cleared yet, and those may all be behind another thin uplink.
        let partners = self.outsiders(suspects, side, 0);
        let Hearing { rate: alone, healthy } = self.across(group, side, partners).await;
        let symptom = match healthy {
            Some(healthy) => Symptom::Slow { rate: alone, healthy },
            // A large leaf has less for each of its ports, and too few others to be compared with.
            None if 3 * group.len() > self.size() => return false,
            None => {
                let (mut usual, mut totals) = (self.usual_uplink(load, group), vec![]);
                while totals.len() < TRIES {
                    let total = total(self.outward(group, suspects, side).await.values());
                    if total >= THIN * usual {
                        return false;
                    }
                    totals.push(total);
                }
                // The luck that has made them suspects may also have raised the others' figure.
                if mean(&totals) > usual / 2.0 {
                    let again = self.load_all().await;
                    usual = self.usual_uplink(&again, group);
                }
                let rate = mean(&totals).max(alone);
                if rate >= THIN * usual {
                    return false;
                }
                Symptom::Thin { rate, usual, alone }
            }
        };
        self.blame(Part::Group(group.into()), side, symptom);
        true
    }
}
