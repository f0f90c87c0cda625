//! The evidence against each part in a burn-in. Nothing can be measured again, so a part must be
//! slow with several partners, and more often than chance would have it.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::findings::{Side, Symptom};
use super::ring_round::{Owner, Round, Seen};
use super::usual::{Judge, Usual};

/// A sound flow is taken to be slow at least this often, and to fail as often as it is slow twice.
const LEAST_CHANCE: f64 = 0.01;
/// A round in which this share of the other flows is slow says nothing against a host.
const BROAD: f64 = 0.25;
/// So many hosts that are slow at the same times have something in common.
pub(super) const CROWD: usize = 3;
/// Trouble that no part explains counts if it halves flows for so many rounds and seconds.
const OUTAGE: (u64, f64) = (3, 1.0);

#[derive(Default)]
pub(super) struct Cases {
    pub all: BTreeMap<(Owner, Side), Case>,
    rounds: u64,
    /// Of the rounds in which no part explains the slow flows: those in a row, and those that count.
    pub unexplained: Toll,
    pub outages: Toll,
}

/// What slow rounds add up to.
#[derive(Clone, Copy, Default)]
pub(super) struct Toll {
    pub rounds: u64,
    seconds: f64,
    /// The lowest rate, and what is usual for that flow.
    pub worst: Option<[f64; 2]>,
}

#[derive(Default)]
pub(super) struct Case {
    pub toll: Toll,
    /// The slow rounds that a sound part would have had, and those in which many others were slow.
    expected: f64,
    pub crowded: u64,
    /// Of the slow rounds in a row: minus the logarithm of their chance.
    surprise: f64,
    /// The first partner of those rounds and of all, and whether there has been another.
    partners: [(Option<usize>, bool); 2],
    pub is_proven: bool,
}

impl Toll {
    fn of(flow: &Seen, seconds: f64, usual: &Usual) -> Self {
        Self { rounds: 1, seconds, worst: Some([flow.reading.rate, usual.rate(flow.class)]) }
    }

    pub fn add(&mut self, other: Self) {
        (self.rounds, self.seconds) = (self.rounds + other.rounds, self.seconds + other.seconds);
        self.worst = self.worst.into_iter().chain(other.worst).min_by(|a, b| a[0].total_cmp(&b[0]));
    }

    pub fn symptom(self) -> Option<Symptom> {
        let [rate, usual] = self.worst?;
        Some(Symptom::Fitful { seconds: self.seconds, rate, usual })
    }

    pub fn as_outage(self) -> Self {
        let counts = self.rounds >= OUTAGE.0 && self.seconds >= OUTAGE.1;
        if counts { self } else { Self::default() }
    }
}

impl Case {
    /// A slow round with a `partner`, which a sound part would have had with this `chance`.
    fn accuse(&mut self, toll: Toll, partner: usize, chance: f64) {
        self.toll.add(toll);
        self.surprise -= chance.ln();
        for (first, has_other) in &mut self.partners {
            *has_other |= *first.get_or_insert(partner) != partner;
        }
    }

    /// Whether one spell, or the count of all, is beyond chance among so many cases and rounds.
    fn is_beyond_chance(&self, cases: usize, rounds: u64) -> bool {
        let (slow, expected) = (self.toll.rounds as f64, self.expected + 1.0);
        // Chernoff's bound on Poisson's tail.
        let excess = slow * (slow / expected).ln() - slow + expected;
        let bar = |looks: u64| (100.0 * cases as f64 * looks as f64).ln();
        (self.partners[0].1 && self.surprise > bar(rounds.max(100)))
            || (self.partners[1].1 && slow > 5.0 * expected && excess > bar(10))
    }
}

impl Judge<Round> for Cases {
    fn see(&mut self, round: &Round, usual: &Usual) {
        let (proven, mut flows) = (self.proven().count(), round.flows.iter().collect_vec());
        self.rounds += 1;
        let crossing = round.flows.iter().filter(|it| it.leaves.is_some()).collect_vec();
        let slow_leaves =
            self.hear(&crossing, round.seconds, usual, |it| matches!(it, Owner::Leaf(_)));
        let owners = |flow: &Seen| flow.owners(Side::Out).chain(flow.owners(Side::In));
        flows.retain(|flow| !owners(flow).any(|it| slow_leaves.contains(&it)));
        self.hear(&flows, round.seconds, usual, |it| matches!(it, Owner::Port(_)));

        let is_explained = |flow| Side::BOTH.into_iter().any(|side| self.blames(flow, side));
        let halved = round.flows.iter().filter(|it| {
            it.is_slow(usual) && usual.share(it.class, it.reading.rate) < 0.5 && !is_explained(it)
        });
        let halved =
            halved.sorted_by(|a, b| a.reading.rate.total_cmp(&b.reading.rate)).collect_vec();
        let is_broad =
            halved.len() as f64 >= (2.0 * usual.chance).clamp(0.1, 1.0) * round.flows.len() as f64;
        match halved.first().filter(|_| is_broad) {
            _ if self.proven().count() > proven => self.unexplained = Toll::default(),
            Some(worst) => self.unexplained.add(Toll::of(worst, round.seconds, usual)),
            None => self.outages.add(std::mem::take(&mut self.unexplained).as_outage()),
        }
    }
}

impl Cases {
    pub fn proven(&self) -> impl Iterator<Item = (&(Owner, Side), &Case)> {
        self.all.iter().filter(|(_, case)| case.is_proven)
    }

    /// Whether the flow's port or uplink on that side has been proven slow.
    pub fn blames(&self, flow: &Seen, side: Side) -> bool {
        flow.owners(side).any(|it| self.all.get(&it).is_some_and(|it| it.is_proven))
    }

    /// Adds a round to the cases of the owners that it `takes`, and gives those that were slow.
    fn hear(
        &mut self,
        flows: &[&Seen],
        seconds: f64,
        usual: &Usual,
        takes: fn(Owner) -> bool,
    ) -> HashSet<(Owner, Side)> {
        let sides = flows.iter().flat_map(|&it| {
            Side::BOTH.into_iter().flat_map(|side| it.owners(side)).map(move |owner| (owner, it))
        });
        let by_owner = sides.filter(|it| takes(it.0.0)).into_group_map();
        let count =
            |flows: &[&Seen]| [flows.iter().filter(|it| it.is_slow(usual)).count(), flows.len()];
        let ([all_slow, all], mut slow_owners) = (count(flows), HashSet::new());
        for (&(owner, side), own) in by_owner.iter().sorted_by_key(|it| it.0) {
            let [slow, tried] = count(own);
            let [slow_back, back] =
                by_owner.get(&(owner, side.opposite())).map_or([0; 2], |it| count(it));
            let others_slow = all_slow - slow - slow_back;
            let others = others_slow as f64 / (all - tried - back).max(1) as f64;
            // One flow cannot tell an uplink from its host.
            let is_leaf = matches!(owner, Owner::Leaf(_));
            if is_leaf && tried < 2 {
                continue;
            }
            let cases = self.all.len().max(by_owner.len());
            let case = self.all.entry((owner, side)).or_default();
            case.expected += others;
            if 2 * slow <= tried {
                (case.surprise, case.partners[0]) = (0.0, (None, false));
                continue;
            }
            let worst = own
                .iter()
                .min_by(|a, b| a.reading.rate.total_cmp(&b.reading.rate))
                .expect("a flow");
            let chance = match others.max(usual.chance) {
                _ if others > BROAD => 1.0,
                chance if worst.reading.rate == 0.0 => chance.max(LEAST_CHANCE).powi(2),
                chance => chance.max(LEAST_CHANCE),
            };
            case.accuse(
                Toll::of(worst, seconds, usual),
                worst.ports[side.opposite() as usize],
                chance,
            );
            case.crowded += u64::from(others_slow >= CROWD);
            case.is_proven |= case.is_beyond_chance(cases, self.rounds);
            slow_owners.insert((owner, side));
        }
        slow_owners
    }
}
