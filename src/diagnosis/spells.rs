//! The spells of a timed run: intervals in a row in which a host is much slower than usual.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use itertools::Itertools;

use super::usual::{Judge, Look, Usual, Watch};
use crate::record::{PortCounters, Speed, Spell};

const MOST_SPELLS: usize = 100;

/// An interval, with all that is known of each host.
pub struct Sighting {
    pub start: SystemTime,
    pub offset: f64,
    pub seconds: f64,
    pub speeds: Vec<RankSpeed>,
    /// The counters that rose, and the hosts whose links dropped.
    pub counters: Vec<PortCounters>,
    pub dropped: Vec<String>,
}

pub struct RankSpeed {
    pub class: usize,
    pub speed: Speed,
    /// Those that answer for it.
    pub hosts: Vec<String>,
    pub is_sound: bool,
}

#[derive(Default)]
pub struct Spells(Watch<Sighting, Ledger>);

#[derive(Default)]
struct Ledger {
    /// By host.
    open: BTreeMap<String, Open>,
    /// The worst of those that have ended, and how many have.
    ended: Vec<Spell>,
    count: u64,
}

/// A spell of whole intervals.
#[derive(Clone)]
struct Open {
    spell: Spell,
    start: SystemTime,
    /// The share and the seconds of the first interval, and of the last if that is another.
    first: [f64; 2],
    last: Option<[f64; 2]>,
}

impl Look for Sighting {
    fn rates(&self) -> impl Iterator<Item = (usize, f64)> {
        self.speeds.iter().map(|it| (it.class, it.speed.messages_per_second))
    }
}

impl Judge<Sighting> for Ledger {
    fn see(&mut self, look: &Sighting, usual: &Usual) {
        let mut struck = BTreeMap::<&String, (f64, Speed)>::new();
        for RankSpeed { class, speed, hosts, is_sound } in &look.speeds {
            let share = usual.share(*class, speed.messages_per_second);
            let is_slow = !is_sound && usual.is_slow(*class, speed.messages_per_second);
            for host in hosts.iter().filter(|host| is_slow || look.dropped.contains(host)) {
                let worst = struck.entry(host).or_insert((share, *speed));
                *worst = if share < worst.0 { (share, *speed) } else { *worst };
            }
        }
        let ended =
            together(self.open.extract_if(.., |host, _| !struck.contains_key(host)).map(|it| it.1));
        self.count += ended.len() as u64;
        self.ended = worst_of(std::mem::take(&mut self.ended).into_iter().chain(ended));
        let mut counters = look.counters.iter().into_group_map_by(|it| &it.host);
        for (host, (share, worst)) in struck {
            let open = || Open {
                spell: Spell {
                    offset: look.offset,
                    hosts: vec![host.clone()],
                    share: f64::MAX,
                    ..Spell::default()
                },
                start: look.start,
                first: [share, look.seconds],
                last: None,
            };
            let entry = self.open.entry(host.clone());
            let Open { spell, .. } =
                entry.and_modify(|it| it.last = Some([share, look.seconds])).or_insert_with(open);
            spell.seconds = look.offset + look.seconds - spell.offset;
            let counters = counters.remove(host).into_iter().flatten().cloned().collect();
            let link_dropped = look.dropped.contains(host);
            deepen(spell, Spell { share, worst, link_dropped, counters, ..Spell::default() });
        }
    }
}

fn deepen(spell: &mut Spell, other: Spell) {
    if other.share < spell.share {
        (spell.share, spell.worst) = (other.share, other.worst);
    }
    spell.hosts.extend(other.hosts);
    spell.hosts.sort();
    spell.link_dropped |= other.link_dropped;
    spell.counters =
        PortCounters::sum(std::mem::take(&mut spell.counters).into_iter().chain(other.counters));
}

impl Open {
    /// Its first and last interval are as much a part of it as they are slow.
    fn trimmed(self) -> Spell {
        let Self { spell, start, first, last } = self;
        let sound = |[share, seconds]: [f64; 2]| match spell.link_dropped {
            false => seconds * (share - spell.share) / (1.0 - spell.share),
            true => 0.0,
        };
        let [before, after] = last.map_or([0.0; 2], |last| [first, last].map(sound));
        let start = humantime::format_rfc3339_millis(start + Duration::from_secs_f64(before));
        let (offset, seconds) = (spell.offset + before, spell.seconds - before - after);
        Spell { start: start.to_string(), offset, seconds, ..spell }
    }
}

/// Of spells that end together, makes one of those that began together too.
fn together(spells: impl Iterator<Item = Open>) -> Vec<Spell> {
    let deepest_first = spells.sorted_by(|a, b| a.spell.share.total_cmp(&b.spell.share));
    let by_start = deepest_first.into_grouping_map_by(|it| it.spell.offset.to_bits());
    let spells = by_start.reduce(|mut open, _, other| {
        deepen(&mut open.spell, other.spell);
        open
    });
    spells.into_values().map(Open::trimmed).collect()
}

fn worst_of(spells: impl Iterator<Item = Spell>) -> Vec<Spell> {
    let worst = spells.k_largest_by(MOST_SPELLS, |a, b| a.weight().total_cmp(&b.weight()));
    worst.sorted_by(|a, b| a.offset.total_cmp(&b.offset).then(a.hosts.cmp(&b.hosts))).collect()
}

impl Spells {
    pub fn add(&mut self, interval: Sighting) {
        self.0.add(interval);
    }

    /// The worst so far in order of time, and how many there have been.
    pub fn so_far(&self) -> (Vec<Spell>, u64) {
        let Ledger { open, ended, count } = &self.0.judge;
        let open = together(open.values().cloned());
        let count = count + open.len() as u64;
        (worst_of(ended.iter().cloned().chain(open)), count)
    }
}
