//! A timed point's series at rank 0, in bounded memory.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use indexmap::IndexSet;
use itertools::Itertools;

use crate::diagnosis::{RankSpeed, Sighting, Spells};
use crate::host::ports;
use crate::pattern::{Lapse, RankFigure};
use crate::record::{
    Extremes, Interval, Outcome, PortCounters, Rank, Speed, Worst, WorstInterval, flag,
};
use crate::stats::Series;

/// The record is saved after every interval, so it has to stay small: so many entries in a step, and
/// so many figures of hosts in a point, but a count of entries between these bounds.
const ENTRIES_IN_STEP: usize = 1024;
const HOST_FIGURES: usize = 16_384;
const ENTRIES: [usize; 2] = [48, 400];
/// A wait between samples that is this much of an interval longer than usual is the network's.
const PAUSE: f64 = 0.2;

pub(super) struct Timeline {
    ranks: Vec<Rank>,
    hosts: IndexSet<String>,
    capacity: usize,
    series: Vec<Interval>,
    /// By the job's number for a rank.
    own: BTreeMap<usize, Own>,
    spells: Spells,
    /// The least time between samples that an interval has had, and the job's best rate.
    least_gap: f64,
    best_rate: f64,
    /// The job's rate over the sum of its ranks', in that interval.
    best_reach: f64,
}

struct Own {
    worst: WorstInterval,
    times: Series,
    messages: f64,
    seconds: f64,
}

impl Timeline {
    /// For a group's `ranks`, and one of so many `points`.
    pub fn new(ranks: Vec<Rank>, points: usize) -> Self {
        let hosts: IndexSet<_> = ranks.iter().map(|it| it.host.clone()).collect();
        let capacity = (ENTRIES_IN_STEP / points)
            .min(HOST_FIGURES / hosts.len())
            .clamp(ENTRIES[0], ENTRIES[1]);
        let (series, own, spells, best_rate, best_reach) = Default::default();
        Self {
            ranks,
            hosts,
            capacity,
            series,
            own,
            spells,
            least_gap: f64::MAX,
            best_rate,
            best_reach,
        }
    }

    /// Takes an interval that has ended `now`. A rate has `bytes` in a message.
    pub fn add(
        &mut self,
        mut lapse: Lapse,
        bytes: Option<f64>,
        counters: Vec<PortCounters>,
        now: SystemTime,
    ) -> &Interval {
        self.leave_out_waiting(&mut lapse, bytes.is_some());
        self.count_pause(&mut lapse);
        let Lapse { seconds, rate, ranks: figures, .. } = lapse;
        let start = now - Duration::from_secs_f64(seconds);
        let offset = self.series.last().map_or(0.0, |last| last.offset + last.seconds);
        let speed = |it: &RankFigure| Speed::new(it.rate, bytes);
        let ends = |it: &RankFigure| {
            [it.rank]
                .into_iter()
                .chain(it.peer)
                .map(|rank| self.ranks[rank].host.clone())
                .dedup()
                .collect_vec()
        };
        let mut hosts = vec![None; self.hosts.len()];
        for (figure, host) in
            figures.iter().flat_map(|it| ends(it).into_iter().map(move |host| (it, host)))
        {
            let cell = &mut hosts[self.hosts.get_index_of(&host).expect("a rank's host")];
            *cell = lower(*cell, Some(figure.rate as f32));
        }
        let worst = figures.iter().min_by(|a, b| a.rate.total_cmp(&b.rate));
        let dropped = ports::used(&counters).into_iter().filter(|it| ports::has_flapped(it));
        let dropped = dropped.map(|it| it.host.clone()).collect();
        let counters = counters.into_iter().filter(|it| !it.rises.is_empty()).collect_vec();
        let interval = Interval {
            start: humantime::format_rfc3339_millis(start).to_string(),
            offset,
            seconds,
            intervals: 1,
            speed: Speed::new(rate, bytes),
            lowest: None,
            worst: worst
                .map(|it| Worst {
                    rank: self.ranks[it.rank].rank,
                    hosts: ends(it),
                    speed: speed(it),
                })
                .unwrap_or_default(),
            tail: figures.iter().map(|it| it.tail).fold(None, Extremes::greatest),
            hosts,
            counters: PortCounters::sum(counters.clone()),
        };
        let speeds = figures
            .iter()
            .map(|it| RankSpeed {
                class: it.class,
                speed: speed(it),
                hosts: ends(it),
                is_sound: it.is_sound,
            })
            .collect();
        figures.iter().for_each(|it| self.note(it, speed(it), &interval));
        self.spells.add(Sighting { start, offset, seconds, speeds, counters, dropped });
        self.make_room();
        self.series.push_mut(interval)
    }

    /// All ranks start each sample together, so a slow one keeps the others waiting. That is no loss of
    /// theirs, and the job's rate is then what their own would add up to.
    fn leave_out_waiting(&mut self, lapse: &mut Lapse, is_rate: bool) {
        const MATERIAL: f64 = 1.1;
        let own: f64 = lapse.ranks.iter().map(|it| it.rate).sum();
        if lapse.rate > self.best_rate {
            (self.best_rate, self.best_reach) = (lapse.rate, lapse.rate / own);
        }
        let active = (own * self.best_reach).min(self.best_rate);
        if is_rate && active > MATERIAL * lapse.rate {
            lapse.rate = active;
        }
    }

    /// A link may drop just while the ranks wait for each other, where no sample sees it.
    fn count_pause(&mut self, lapse: &mut Lapse) {
        let gap = (lapse.seconds - lapse.timed_seconds - lapse.excused_seconds).max(0.0);
        self.least_gap = self.least_gap.min(gap);
        let pause = gap - self.least_gap;
        if pause > PAUSE * lapse.timed_seconds {
            let share = lapse.timed_seconds / (lapse.timed_seconds + pause);
            lapse.rate *= share;
            for figure in &mut lapse.ranks {
                figure.rate *= share;
                figure.tail.iter_mut().for_each(|tail| tail.max = tail.max.max(pause));
            }
        }
    }

    fn note(&mut self, figure: &RankFigure, speed: Speed, interval: &Interval) {
        let now = || WorstInterval { start: interval.start.clone(), speed, tail: None };
        let fresh = || Own { worst: now(), times: Series::new(64), messages: 0.0, seconds: 0.0 };
        let own = self.own.entry(self.ranks[figure.rank].rank).or_insert_with(fresh);
        let tail = Extremes::greatest(own.worst.tail, figure.tail);
        if figure.rate < own.worst.speed.messages_per_second {
            own.worst = now();
        }
        own.worst.tail = tail;
        own.times.extend((figure.rate > 0.0).then(|| speed.seconds()));
        (own.messages, own.seconds) =
            (own.messages + figure.rate * interval.seconds, own.seconds + interval.seconds);
    }

    /// Merges the two neighbours that stand for the fewest intervals, but leaves the latest as they are.
    fn make_room(&mut self) {
        if self.series.len() >= self.capacity {
            let old = self.series[..self.capacity * 3 / 4].iter().tuple_windows();
            let at = old
                .position_min_by_key(|(a, b)| a.intervals + b.intervals)
                .expect("several entries");
            let later = self.series.remove(at + 1);
            merge(&mut self.series[at], later);
        }
    }

    pub fn fill(&self, outcome: &mut Outcome) {
        let (spells, count) = self.spells.so_far();
        outcome.flags.extend((count > 0).then(|| flag::SPELLS.into()));
        (outcome.series, outcome.series_hosts) =
            (self.series.clone(), self.hosts.iter().cloned().collect());
        (outcome.spells, outcome.spell_count) = (spells, Some(count));
        let extremes = self.series.iter().map(|it| it.tail).fold(None, Extremes::greatest);
        if let Some((tail, extremes)) = outcome.tail.as_mut().zip(extremes) {
            tail.max = tail.max.max(extremes.max);
        }
        for rank in &mut outcome.per_rank {
            let Some(own) = self.own.get(&rank.rank) else { continue };
            rank.worst_interval = Some(own.worst.clone());
            // A driver's kernels keep their own figures.
            if rank.time.is_none() {
                let rate = own.messages / own.seconds;
                (rank.time, rank.sustained_messages_per_second) = (own.times.summary(), Some(rate));
                rank.sustained_bytes_per_second = Some(rate * outcome.size as f64);
            }
        }
    }
}

fn lower(a: Option<f32>, b: Option<f32>) -> Option<f32> {
    a.into_iter().chain(b).reduce(f32::min)
}

fn merge(first: &mut Interval, later: Interval) {
    let (seconds, weight) =
        (first.seconds + later.seconds, later.seconds / (first.seconds + later.seconds));
    let mean =
        |of: fn(Speed) -> f64| of(first.speed) + weight * (of(later.speed) - of(first.speed));
    let rate = mean(|it| it.messages_per_second);
    let bytes_per_second =
        first.speed.bytes_per_second.map(|_| mean(|it| it.bytes_per_second.unwrap_or(0.0)));
    first.lowest = [first.lowest(), later.lowest()]
        .into_iter()
        .max_by(|a, b| a.seconds().total_cmp(&b.seconds()));
    first.speed = Speed {
        messages_per_second: rate,
        time: first.speed.time.map(|_| rate.recip()),
        bytes_per_second,
    };
    (first.seconds, first.intervals) = (seconds, first.intervals + later.intervals);
    if later.worst.speed.seconds() > first.worst.speed.seconds() {
        first.worst = later.worst;
    }
    first.tail = Extremes::greatest(first.tail, later.tail);
    first.hosts.iter_mut().zip(later.hosts).for_each(|(own, other)| *own = lower(*own, other));
    first.counters =
        PortCounters::sum(std::mem::take(&mut first.counters).into_iter().chain(later.counters));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_week_stays_small_and_keeps_its_worst_and_the_times_of_its_spells() {
        const WEEK: u64 = 7 * 86_400;
        let ranks = (0..2).map(|rank| Rank { rank, host: format!("n{rank}"), cpus: vec![] });
        let mut timeline = Timeline::new(ranks.collect(), 20);
        for second in 0..WEEK {
            let rate = match second {
                5000..5003 => 100.0,
                _ if second % 3000 == 7 => 700.0,
                _ => 1000.0,
            };
            let ranks = [(0, 1000.0), (1, rate)].map(|(rank, rate)| RankFigure {
                rank,
                class: rank,
                rate,
                ..RankFigure::default()
            });
            let lapse = Lapse {
                seconds: 1.0,
                timed_seconds: 1.0,
                rate: 1000.0 + rate,
                ranks: ranks.into(),
                ..Lapse::default()
            };
            timeline.add(
                lapse,
                Some(8.0),
                vec![],
                SystemTime::UNIX_EPOCH + Duration::from_secs(second + 1),
            );
        }
        let mut outcome = Outcome::default();
        timeline.fill(&mut outcome);
        let Outcome { series, spells, spell_count, .. } = outcome;
        assert_eq!((series.len(), series.iter().map(|it| it.intervals).sum::<u64>()), (51, WEEK));
        assert!(series.iter().all(|it| it.intervals < WEEK / 12) && series[50].intervals == 1);
        assert_eq!(
            (series[0].lowest().messages_per_second, &series[0].hosts[..]),
            (1100.0, &[Some(1000.0), Some(100.0)][..])
        );
        assert!((series[0].speed.messages_per_second - 2000.0).abs() < 1.0);
        let deep = spells.iter().find(|it| it.share < 0.5).unwrap();
        assert_eq!(
            (&deep.start[..], deep.seconds, &deep.hosts[..]),
            ("1970-01-01T01:23:20.000Z", 3.0, &["n1".into()][..])
        );
        assert_eq!((spells.len(), spell_count), (100, Some(203)));
    }
}
