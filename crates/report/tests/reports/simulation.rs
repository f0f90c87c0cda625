//! The error rates of whole-sweep comparisons, on simulated machines with two speeds.

use rand::RngExt;
use rand_distr::StandardNormal;
use rand_mt::Mt64;
use rankbench_report::compare::{Comparison, compare};
use rankbench_report::record::{Measure, Record, flag};

use crate::fixture::{model, point, record, sizes};

fn trials() -> usize {
    std::env::var("TRIALS").map_or(400, |trials| trials.parse().unwrap())
}

#[derive(Clone, Copy, Debug)]
struct Machine {
    /// The chance of the slow speed, whenever the speed is drawn.
    slow: f64,
    /// The chance that the speed is drawn again between rounds.
    redrawn: f64,
    /// The relative deviation of a launch, of a point in it, and of a round, each.
    noise: f64,
}

impl Machine {
    /// 69 points, as in the `quick` suite.
    fn launch(self, random: &mut Mt64, slowdown: f64) -> Record {
        let noise =
            |random: &mut Mt64| (random.sample::<f64, _>(StandardNormal) * self.noise).exp();
        let (of_launch, mut is_slow) = (noise(random), random.random_bool(self.slow));
        let mut results = Vec::new();
        for pattern in ["ping-pong", "bandwidth", "fan-in"] {
            let speeds = [(); 6].map(|()| {
                if random.random_bool(self.redrawn) {
                    is_slow = random.random_bool(self.slow);
                }
                is_slow
            });
            results.extend(sizes().map(|size| {
                // 3.3 times at 1 B, falling to 1.2 at 4 MiB.
                let penalty = 1.2 * (3.3f64 / 1.2).powf(1.0 - (size as f64).log2() / 22.0);
                let usual = model(size) * slowdown * of_launch * noise(random);
                let rounds = speeds.map(|slow| {
                    let disturbance = if random.random_bool(0.03) { 2.0 } else { 1.0 };
                    usual * noise(random) * disturbance * if slow { penalty } else { 1.0 }
                });
                let mut outcome = point(pattern, size, rounds[0]);
                // Each round is timed for as long as the others.
                let sustained = rounds.iter().map(|time| time.recip()).sum::<f64>() / 6.0;
                outcome.sustained_messages_per_second =
                    (outcome.measure == Measure::Rate).then_some(sustained);
                (outcome.round_medians, outcome.flags) =
                    (rounds.into(), vec![flag::SAME_HOST.into()]);
                outcome
            }));
        }
        record(2, results)
    }

    fn compared(self, random: &mut Mt64, launches: usize, slowdown: f64) -> Comparison {
        let [old, new] = [1.0, slowdown]
            .map(|slowdown| Vec::from_iter((0..launches).map(|_| self.launch(random, slowdown))));
        compare(&old, &new, 0.05).unwrap()
    }

    fn alarm_rate(self, launches: usize, slowdown: f64) -> f64 {
        let mut random = Mt64::new(6);
        let alarms =
            (0..trials()).filter(|_| self.compared(&mut random, launches, slowdown).regressed());
        let rate = alarms.count() as f64 / trials() as f64;
        println!("{self:?}, {launches} a side, times × {slowdown}: {rate}");
        rate
    }
}

fn machines(noise: f64) -> [Machine; 4] {
    [(0.2, 0.0), (0.5, 0.0), (0.5, 0.3), (0.8, 1.0)].map(|(slow, redrawn)| Machine {
        slow,
        redrawn,
        noise,
    })
}

#[test]
fn false_alarms_are_rare_however_noisy_the_machine() {
    for noise in [0.03, 0.15] {
        let rates = machines(noise).map(|machine| machine.alarm_rate(5, 1.0));
        assert!(rates.iter().sum::<f64>() / 4.0 <= 0.05, "{rates:?}");
    }
}

#[test]
fn a_fifth_slower_is_caught() {
    let rates = machines(0.03).map(|machine| machine.alarm_rate(5, 1.2));
    assert!(rates.iter().all(|&rate| rate >= 0.95), "{rates:?}");
}

#[test]
fn few_launches_catch_a_gross_change_without_false_alarms() {
    let machine = Machine { slow: 0.5, redrawn: 0.0, noise: 0.02 };
    let rates = [1, 2, 3].map(|launches| [1.0, 4.0].map(|by| machine.alarm_rate(launches, by)));
    assert!(rates.iter().all(|&[alarms, caught]| alarms <= 0.05 && caught >= 0.95), "{rates:?}");
}
