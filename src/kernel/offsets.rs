//! Places in a region, drawn before timing from the seeded generator.

use clap::{Args, ValueEnum};
use rand::RngExt;
use rand_distr::Zipf;
use rand_mt::Mt64;

use crate::pattern::Variant;
use crate::{Result, refused, seed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Access {
    Sequential,
    Random,
    Zipf,
}

/// The option that goes with `--access zipf`.
#[derive(Args, Clone, Copy)]
#[command(about = None, long_about = None)]
pub struct Spread {
    /// The exponent of --access zipf [default: 0.5]
    #[arg(long)]
    theta: Option<f64>,
}

/// An access pattern with its exponent.
#[derive(Clone, Copy, Debug)]
pub struct Walk {
    pub access: Access,
    theta: f64,
}

impl Spread {
    /// A walk for each access pattern.
    pub fn walks(self, accesses: &[Access]) -> Result<Vec<Walk>> {
        let theta = self.theta.unwrap_or(0.5);
        if self.theta.is_some()
            && !(accesses.contains(&Access::Zipf) && (0.0..=10.0).contains(&theta))
        {
            return Err(refused!("--theta is a number from 0 to 10, and goes with --access zipf"));
        }
        Ok(accesses.iter().map(|&access| Walk { access, theta }).collect())
    }
}

impl Walk {
    /// Adds it to the variant's parameters.
    pub fn label(self, variant: Variant) -> Variant {
        let variant = variant.choice("access", self.access);
        if self.access == Access::Zipf { variant.param("theta", self.theta) } else { variant }
    }
}

/// A rank's threads draw at most this many places ahead between them; a longer sample repeats them.
const MOST_DRAWN: usize = 1 << 20;

/// An endless sequence of numbers below `places`. Equal arguments and calls give equal sequences.
pub struct Offsets {
    walk: Walk,
    places: usize,
    seed: u64,
    zipf: Zipf<f64>,
    drawn: Vec<usize>,
    most: usize,
    cursor: usize,
    /// How many places the batches before this one had, and how many it has.
    before: u64,
    count: u64,
}

impl Offsets {
    /// For one of `threads` threads of a rank.
    pub fn new(walk: Walk, places: usize, seed: u64, threads: usize) -> Self {
        let (places, most) = (places.max(1), (MOST_DRAWN / threads).max(1));
        let zipf = Zipf::new(places as f64, walk.theta).expect("checked by `walks`");
        Self { walk, places, seed, zipf, drawn: vec![], most, cursor: 0, before: 0, count: 0 }
    }

    /// Draws the next `count`. They are new for each sample, so that none is cached from the last.
    pub fn draw(&mut self, count: u64) {
        self.skip(count);
        self.redraw(count);
    }

    /// Moves on to a batch of `count` without drawing it.
    pub fn skip(&mut self, count: u64) {
        (self.before, self.count) = (self.before + self.count, count);
    }

    /// Draws the first of the current batch, at most `most`, and says how many that is.
    pub fn redraw(&mut self, most: u64) -> u64 {
        /// Scatters the popular places over the region. Being prime, it maps no two to one.
        const SCATTER: u128 = 11_400_714_819_323_198_549;
        let count = self.count.min(most);
        if self.walk.access == Access::Sequential {
            self.cursor = (self.before % self.places as u64) as usize;
            return count;
        }
        let mut random = Mt64::new(seed::derive([self.seed, self.before]));
        let draw = |_| match self.walk.access {
            Access::Zipf => {
                (random.sample(self.zipf) as u128 * SCATTER % self.places as u128) as usize
            }
            _ => random.random_range(0..self.places),
        };
        self.cursor = 0;
        self.drawn.clear();
        self.drawn.extend((0..count.clamp(1, self.most as u64)).map(draw));
        count
    }

    /// The next `count`. The cursor moves at once, so that the caller's loop keeps it in a register.
    #[inline(always)]
    pub fn take(&mut self, count: usize) -> impl ExactSizeIterator<Item = usize> + '_ {
        let (drawn, mut at) = (&self.drawn[..], self.cursor);
        let period = if drawn.is_empty() { self.places } else { drawn.len() };
        self.cursor = (at + count).checked_sub(period).unwrap_or(at + count);
        if self.cursor >= period {
            self.cursor %= period;
        }
        (0..count).map(move |_| {
            let place = drawn.get(at).copied().unwrap_or(at);
            at = if at + 1 == period { 0 } else { at + 1 };
            place
        })
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn sample(access: Access, theta: f64, places: usize, count: u64) -> Vec<usize> {
        let mut offsets = Offsets::new(Walk { access, theta }, places, 1, 1);
        offsets.draw(count);
        offsets.take(count as usize).collect()
    }

    #[test]
    fn sequential_wraps_around() {
        assert_eq!(sample(Access::Sequential, 0.0, 3, 5), [0, 1, 2, 0, 1]);
    }

    #[test]
    fn a_batch_can_be_drawn_again_after_others_were_skipped() {
        for access in [Access::Sequential, Access::Random, Access::Zipf] {
            let [mut all, mut last] =
                [(); 2].map(|()| Offsets::new(Walk { access, theta: 0.5 }, 97, 1, 1));
            let batches = [30, 100, 8].map(|count| {
                all.draw(count);
                last.skip(count);
                all.take(count as usize).collect_vec()
            });
            assert_eq!(last.redraw(5), 5);
            assert_eq!(last.take(5).collect_vec(), batches[2][..5]);
            assert_ne!(batches[0][..8], batches[2]);
        }
    }

    #[test]
    fn zipf_reaches_every_place_and_favours_few() {
        let most_popular = |access| {
            let counts = sample(access, 1.0, 64, 64_000).into_iter().counts();
            assert!(counts.keys().copied().sorted().eq(0..64));
            counts.into_values().max().unwrap()
        };
        // The first of 64 places has 1/H(64) = 21.1% under exponent 1.
        assert!((13_000..14_000).contains(&most_popular(Access::Zipf)));
        assert!(most_popular(Access::Random) < 1150);
    }
}
