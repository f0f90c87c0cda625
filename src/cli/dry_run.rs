//! What a request would measure, and for how long.

use super::command::Request;
use crate::engine::check_without_hosts;
use crate::host::launcher::Launcher;
use crate::pattern::Registry;
use crate::{Result, units};

/// The points of a request, and the longest that they can take.
pub(super) fn dry_run(registry: &Registry, request: Request) -> Result<String> {
    let (steps, options) = match request {
        Request::Pattern(step, options) => (vec![*step], options),
        Request::Suite(suite, options) => (suite.steps(registry, &suite.text()?)?, options),
        Request::Doctor => unreachable!("doctor has no --dry-run"),
    };
    options.admit(&steps)?;
    let ranks = Launcher::detect().map(|launcher| launcher.size).filter(|&ranks| ranks > 1);
    steps.iter().try_for_each(|step| check_without_hosts(step, ranks, options.seed))?;
    let (mut text, mut total, mut open_ended) = (String::new(), 0.0, 0);
    for step in &steps {
        let is_fixed = step.period.is_none()
            && step.points.iter().any(|spec| spec.reps.is_some() || spec.variant.driver.is_some());
        let watched = step.points.iter().map(|spec| step.watch(spec)).sum::<f64>();
        let seconds = match step
            .period
            .map(|it| it.seconds)
            .or(step.sampling.max_time.map(|it| it.as_secs_f64()))
        {
            Some(seconds) => seconds * step.points.len() as f64,
            None => step.sampling.budget.max(watched),
        };
        let time = match is_fixed {
            true => "a fixed amount of work".into(),
            false => format!("at most {} s", units::number(seconds)),
        };
        (total, open_ended) =
            if is_fixed { (total, open_ended + 1) } else { (total + seconds, open_ended) };
        text += &format!(
            "{}: {}, {time}\n",
            step.arguments.join(" "),
            units::counted(step.points.len(), "point")
        );
        text.extend(step.points.iter().map(|spec| format!("  {}\n", step.outcome(spec).label())));
    }
    let points = units::counted(steps.iter().map(|step| step.points.len()).sum(), "point");
    let rest = if open_ended > 0 {
        format!(", plus {} of fixed work", units::counted(open_ended, "step"))
    } else {
        String::new()
    };
    Ok(text
        + &format!(
            "In all: {points}, at most {} s of sampling{rest}.\nA link too slow for that takes longer: every point is verified and gets its samples, and a small latency its tail.\nA point that misses a limit is measured twice.\n",
            units::number(total)
        ))
}
