//! Tries every point on paper, so that what cannot run is refused before anything is measured.

use std::rc::Rc;

use itertools::Itertools;

use super::{Site, Spec, Step, calibrate};
use crate::host::placement::{self, Placement};
use crate::pattern::{Point, Visit};
use crate::transport::mpi::Scope;
use crate::transport::{Capability, Transport};
use crate::{Error, Result, refused, skipped, units};

/// What all ranks have agreed about a point.
#[derive(Clone)]
pub(super) struct Plan {
    /// The same on all ranks, except for the CPUs and the place on the host.
    pub placement: Rc<Placement>,
    pub oversubscribed: bool,
    /// The largest message of any rank, and the most memory.
    pub message: usize,
    pub footprint: u64,
}

/// What one rank needs for a point.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
struct Need {
    threads: usize,
    message: usize,
    bytes: u64,
}

/// A plan for each point, or why it is skipped.
pub(super) fn plan(
    site: &Site,
    step: &Step,
    transports: &[Result<Box<dyn Transport>>],
) -> Result<Vec<Result<Plan, Box<str>>>> {
    let control = site.control;
    let need = |spec: &Spec| {
        need(site, step, spec, transports[spec.transport].as_deref().map_err(Error::clone)?)
    };
    let needs = step.points.iter().map(need).collect_vec();
    let machine = control.all_gather(
        Scope::Machine,
        &needs.iter().map(|it| it.clone().unwrap_or_default()).collect_vec(),
    );
    let mut last: Option<(Vec<usize>, Rc<Placement>)> = None;
    let mut place = |index: usize| {
        let threads = machine.iter().map(|needs| needs[index].threads).collect_vec();
        let bytes =
            machine.iter().fold(0, |sum: u64, needs| sum.saturating_add(needs[index].bytes));
        fits_in_memory(site, step, bytes)?;
        let placement = match last.take().filter(|(before, _)| *before == threads) {
            Some((_, placement)) => placement,
            None => Rc::new(placement::place(&site.seats, &threads, site.own_seat)?),
        };
        Ok::<_, Error>(last.insert((threads, placement)).1.clone())
    };
    let local =
        needs.into_iter().enumerate().map(|(index, need)| Ok((need?, place(index)?))).collect_vec();
    let words = |point: &Result<(Need, Rc<Placement>)>| match point {
        Ok((need, placement)) => {
            [0, placement.oversubscribed.into(), need.message as u64, need.bytes]
        }
        Err(_) => [1, 0, 0, 0],
    };
    let mut agreed = local.iter().map(words).collect_vec();
    control.max(Scope::Job, agreed.as_flattened_mut());
    let plan =
        |(local, [failed, oversubscribed, message, footprint]): (Result<(Need, _)>, [u64; 4])| {
            match if failed == 1 { control.agree(local) } else { local } {
                Ok((_, placement)) => Ok(Ok(Plan {
                    placement,
                    oversubscribed: oversubscribed == 1,
                    message: message as usize,
                    footprint,
                })),
                Err(Error::Skipped(why)) => Ok(Err(why)),
                Err(Error::Refused(why)) if step.is_optional => Ok(Err(why)),
                Err(error) => Err(error),
            }
        };
    let plans: Vec<_> = local.into_iter().zip(agreed).map(plan).try_collect()?;
    match plans.first() {
        Some(Err(why)) if !step.is_optional && plans.iter().all(Result::is_err) => {
            Err(refused!("{why}"))
        }
        _ => Ok(plans),
    }
}

/// The pass that verifies needs the most, since it has a buffer for each slot.
fn need(site: &Site, step: &Step, spec: &Spec, transport: &dyn Transport) -> Result<Need> {
    let (variant, world) = (&spec.variant, &site.world);
    let assigned = match variant.survey {
        Some(survey) => {
            survey.rounds(world, site.seed).map(drop)?;
            crate::schedule::Pairing::Halves.partner(world, 0)?
        }
        None => None,
    };
    let size = usize::try_from(spec.size).ok().filter(|&size| size <= 1 << 48);
    let size = size.ok_or_else(|| {
        refused!(
            "{} is beyond any transport's limit; give smaller --sizes",
            units::bytes(spec.size)
        )
    })?;
    let wiring = |window| {
        let visit = Visit { size, window, checking: true, assigned };
        (variant.cast)(&Point::new(world, variant, visit, site.seed, 0)).map(|part| part.wiring)
    };
    let wiring = match variant.window {
        Some(window) => wiring(window)?,
        None => wiring(calibrate::widest_window(wiring(1)?.size))?,
    };
    let threads = wiring.threads.len();
    if threads > 1 && step.kind(spec).can(Capability::Communicators) && !site.control.uses_threads {
        return Err(refused!("this runs several threads in a rank; give --thread-level multiple"));
    }
    transport.admit(&wiring).map_err(|error| match error {
        Error::Refused(_) if wiring.size <= i32::MAX as usize => {
            error.at(format!("rank {} on {}", world.rank, site.control.host))
        }
        error => error,
    })?;
    let evictor = if step.flush_cache { super::crew::evictor_len() as u64 } else { 0 };
    // Each transport keeps its largest buffers until the step ends.
    let bytes = transport.footprint(&wiring).saturating_mul(step.transports.len() as u64);
    Ok(Need {
        threads,
        message: wiring.size,
        bytes: bytes.saturating_add(evictor).min(i64::MAX as u64),
    })
}

fn fits_in_memory(site: &Site, step: &Step, bytes: u64) -> Result<()> {
    let available = site.seats[site.own_seat].memory;
    if bytes <= available {
        return Ok(());
    }
    let why = format!(
        "the buffers need {} of memory on {}, which has {} available; use smaller --sizes, \
         --window or --region, or fewer ranks or threads there",
        units::memory(bytes),
        site.control.host,
        units::memory(available),
    );
    Err(if step.has_default_sizes { skipped!("{why}") } else { refused!("{why}") })
}
