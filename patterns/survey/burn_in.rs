//! A survey that keeps every port busy for a set time, and blames what has slow spells.

use itertools::Itertools;
use rankbench::diagnosis::{Fabric, Fits, Rings};
use rankbench::pattern::{Lapse, RankFigure, Summary};
use rankbench::record::Diagnosis;
use rankbench::transport::clock;
use rankbench::{Result, stats};

use super::leader::Survey;
use super::member::Order;
use super::rounds::MOST_FAILURES;

/// A spell of two intervals then meets enough partners to be blamed.
const ROUNDS_IN_INTERVAL: f64 = 4.0;
const LONGEST_ROUND: f64 = 0.5;
/// A port that carries nothing costs all the others a timeout, so it is tried only this often.
const RETRY_SECONDS: f64 = 60.0;

impl Survey<'_, '_> {
    pub fn burn_in(mut self) -> Result<Summary> {
        self.lead(Self::soak)?;
        Ok(self.with_evidence())
    }

    fn soak(&mut self) -> Result<()> {
        let (control, period) = (self.brief.control, self.brief.period.expect("it has a duration"));
        let (mut rings, mut fits) = (Rings::new(self.brief.seed), Fits::new(&self.site));
        let round = LONGEST_ROUND.min(period.interval / ROUNDS_IN_INTERVAL);
        let notes = self.site.notes.iter().cloned().chain(self.site.unpaired()).collect();
        self.summary.diagnosis = Some(Diagnosis { notes, ..Diagnosis::default() });
        let first = rings.draw(&self.site, |_| true);
        if first.is_empty() {
            return Ok(());
        }
        self.find_paces(&first)?;
        self.paces.values_mut().for_each(|pace| (pace.seconds, pace.warm_up) = (round, 0.0));
        // Each port's messages and seconds.
        let mut sums = vec![[0.0; 2]; self.site.ports.len()];
        let start = control.now();
        let now = || clock::seconds(control.now() - start);
        let (mut last_end, mut last_retry, mut excused_seconds) = (0.0, 0.0, 0.0);
        while let Some(end) = period.end_of_interval(last_end, round) {
            let mut timed_seconds = 0.0;
            while timed_seconds == 0.0 || now() < end - round / 2.0 {
                let mut flows = rings.draw(&self.site, |port| self.is_alive(port));
                if flows.is_empty() || now() > last_retry + RETRY_SECONDS {
                    self.failures.values_mut().for_each(|it| *it = (*it).min(MOST_FAILURES - 1));
                    (flows, last_retry) = (rings.draw(&self.site, |_| true), now());
                }
                let began = now();
                let readings = self.run(&flows)?;
                let taken = now() - began;
                fits.add(&flows, &readings, taken);
                let seconds =
                    readings.iter().map(|it| if it.rate > 0.0 { it.seconds } else { taken });
                timed_seconds += seconds.fold(0.0, f64::max);
            }
            let seconds = now() - last_end;
            let mut rates = fits.end_interval();
            rates.retain(|it| self.is_alive(it.0));
            rates.extend(
                (0..sums.len()).filter(|&port| !self.is_alive(port)).map(|port| (port, 0.0, true)),
            );
            for &(port, rate, _) in &rates {
                sums[port] = [sums[port][0] + rate * seconds, sums[port][1] + seconds];
            }
            self.summary.times =
                sums.iter().filter(|it| it[0] > 0.0).map(|it| it[1] / it[0]).collect();
            self.summary.diagnosis.iter_mut().for_each(|it| it.rounds = self.rounds);
            self.blame(&fits.findings());
            let figure = |&(port, rate, has_slow_flow): &(usize, f64, bool)| {
                let (port, is_sound) = (&self.site.ports[port], !has_slow_flow);
                RankFigure {
                    rank: port.rank,
                    class: port.rail,
                    rate,
                    is_sound,
                    ..RankFigure::default()
                }
            };
            let rate = stats::median(&rates.iter().map(|it| it.1).collect_vec()).unwrap_or(0.0);
            let ranks = rates.iter().map(figure).collect();
            self.order(Order::EndInterval);
            self.engine.end_interval(
                &self.summary,
                Lapse { seconds, timed_seconds, excused_seconds, rate, ranks },
            )?;
            last_end += seconds;
            excused_seconds = now() - last_end;
        }
        Ok(())
    }
}
