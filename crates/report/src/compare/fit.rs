//! The change between two sets of times, on a machine that may run at two speeds.
//!
//! Times here are natural logarithms, so that a difference is a ratio.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// Launches this many times apart, with none between, found the machine at different speeds.
pub const SPEED_GAP: f64 = 1.25;
/// Launches that happen to agree better than this are not taken to promise it.
const LEAST_DEVIATION: f64 = 0.005;

/// One reading of the launches.
#[derive(Clone, Copy)]
pub struct Fit {
    /// The mean old and new times, at the speed with most launches.
    pub times: [f64; 2],
    /// New minus old.
    pub change: f64,
    error: f64,
    freedom: f64,
}

/// What the launches say.
pub struct Readings {
    pub likeliest: Fit,
    /// Another way to match the speeds, which cannot be ruled out.
    pub rival: Option<Fit>,
    pub two_speeds: bool,
}

impl Readings {
    /// Compares fast launches with fast ones and slow with slow, so that the luck of the mixture
    /// neither looks like a change nor hides one. Each side is sorted, and has three or more.
    pub fn new(old: &[f64], new: &[f64]) -> Self {
        let sole = |likeliest, two_speeds| Self { likeliest, rival: None, two_speeds };
        let [mut near, mut far] = match (two_speeds(old), two_speeds(new)) {
            (None, None) => return sole(fit(&[[old, new]]), false),
            (Some(old), Some(new)) => {
                return sole(fit(&[[old[0], new[0]], [old[1], new[1]]]), true);
            }
            (Some(speeds), None) => speeds.map(|old| (old.len(), fit(&[[old, new]]))),
            (None, Some(speeds)) => speeds.map(|new| (new.len(), fit(&[[old, new]]))),
        };
        // One side ran at a single speed: presumably the nearer one, but if the other side seldom
        // ran at that, the farther one is as likely.
        if far.1.change.abs() < near.1.change.abs() {
            std::mem::swap(&mut near, &mut far);
        }
        Self { likeliest: near.1, rival: (near.0 < far.0).then_some(far.1), two_speeds: true }
    }

    fn all(&self) -> impl Iterator<Item = Fit> {
        [self.likeliest].into_iter().chain(self.rival)
    }

    /// By how many standard errors every reading is slower, and by how many faster.
    pub fn scores(&self) -> [f64; 2] {
        [1.0, -1.0].map(|sign| Statistics::min(self.all().map(|fit| sign * fit.change / fit.error)))
    }

    /// Student's 95% interval over all readings, but at least `errors` standard errors down and up.
    pub fn interval(&self, errors: [f64; 2]) -> [f64; 2] {
        let ends = self.all().map(|fit| {
            let student = StudentsT::new(0.0, 1.0, fit.freedom).expect("there are four launches");
            let least = student.inverse_cdf(0.975);
            let [down, up] = errors.map(|errors| errors.max(least) * fit.error);
            [fit.change - down, fit.change + up]
        });
        ends.fold([self.likeliest.change; 2], |a, b| [a[0].min(b[0]), a[1].max(b[1])])
    }
}

/// Sorted times, split at their widest gap if that parts two speeds.
fn two_speeds(times: &[f64]) -> Option<[&[f64]; 2]> {
    let gaps = times.windows(2).map(|pair| pair[1] - pair[0]).enumerate();
    let (before, gap) = gaps.max_by(|a, b| a.1.total_cmp(&b.1))?;
    (gap > SPEED_GAP.ln()).then(|| times.split_at(before + 1).into())
}

/// Least squares for one change common to the groups of old and new times. Groups that disagree
/// about the change raise its error.
fn fit(groups: &[[&[f64]; 2]]) -> Fit {
    let weight = |[old, new]: &[&[f64]; 2]| 1.0 / (1.0 / old.len() as f64 + 1.0 / new.len() as f64);
    let difference = |[old, new]: &[&[f64]; 2]| new.mean() - old.mean();
    let total_weight: f64 = groups.iter().map(weight).sum();
    let change = groups.iter().map(|g| weight(g) * difference(g)).sum::<f64>() / total_weight;

    let cells = || groups.iter().flatten();
    let within: f64 = cells().map(|cell| cell.population_variance() * cell.len() as f64).sum();
    let between: f64 = groups.iter().map(|g| weight(g) * (difference(g) - change).powi(2)).sum();
    let freedom = (cells().map(|cell| cell.len()).sum::<usize>() - groups.len() - 1) as f64;
    let error = ((within + between) / freedom).sqrt().max(LEAST_DEVIATION) / total_weight.sqrt();
    let heaviest = groups.iter().max_by(|a, b| weight(a).total_cmp(&weight(b)));
    Fit { times: heaviest.expect("there is a group").map(Statistics::mean), change, error, freedom }
}
