//! What load does to a point, against the same point without. At rank 0.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::record::{Figure, LOAD, Outcome};
use crate::stats::{Ratio, Times};

/// A point's times: of its samples, and of the operations that were timed singly.
#[derive(Clone, Default)]
pub(super) struct Timings {
    pub samples: Times,
    pub operations: Times,
}

/// By a point's label, less its load: its mean time, and all its times.
#[derive(Default)]
pub(super) struct Baselines(RefCell<HashMap<String, (f64, Timings)>>);

impl Baselines {
    /// Keeps a point without load, and gives one with load its impact.
    pub fn weigh(&self, outcome: &mut Outcome, own: &Timings) {
        let mean = outcome.sustained_messages_per_second.map(f64::recip);
        let Some(mean) = mean.or(outcome.time.map(|time| time.mean)) else { return };
        let Outcome { pattern, transport, size, params, .. } = &*outcome;
        let params = params.iter().filter(|(name, _)| *name != LOAD).collect::<Vec<_>>();
        let (key, mut all) =
            (format!("{pattern} {transport} {size} {params:?}"), self.0.borrow_mut());
        if !outcome.is_loaded() {
            all.insert(key, (mean, own.clone()));
            return;
        }
        let Some((idle_mean, idle)) = all.get(&key) else { return };
        let has_operations = [own, idle].iter().all(|it| it.operations.readings() > 0);
        let tails = [own, idle].map(|it| if has_operations { &it.operations } else { &it.samples });
        // Of few times, the 99th percentile is the slowest, and would flatter the side with fewer.
        let quantile =
            1.0 - 1.0 / tails[0].readings().min(tails[1].readings()).clamp(2, 100) as f64;
        outcome.resolved.insert("tail_quantile".into(), quantile.into());
        let impact =
            own.samples.mean_over(&idle.samples).map(|it| Ratio { value: mean / idle_mean, ..it });
        let ratios = [
            (Figure::IMPACT, impact),
            (Figure::TAIL_IMPACT, tails[0].quantile_over(tails[1], quantile)),
        ];
        for (figure, Ratio { value, doubt }) in
            ratios.into_iter().filter_map(|it| Some((it.0, it.1?)))
        {
            outcome.figures.insert(figure.key.to_string(), value);
            outcome
                .figures_ci95
                .extend(doubt.map(|it| (figure.key.to_string(), [value / it, value * it])));
            outcome.description.figures.push(figure);
        }
    }
}
