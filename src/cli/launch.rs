//! The commands that run under the launcher, from starting MPI to the exit status.

use std::time::Duration;

use super::command::{Request, ThreadLevel};
use super::measure::measure;
use super::{complain, verdict};
use crate::harness::{Output, Step, Watchdog};
use crate::host::launcher::Launcher;
use crate::host::{doctor, machine};
use crate::pattern::Registry;
use crate::transport::TRANSPORTS;
use crate::transport::content::key;
use crate::transport::mpi::{Control, Scope};
use crate::{Result, refused};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// Even a request that is wrong starts MPI, so that the ranks can agree on one message.
pub(super) fn run(registry: &Registry, words: &[String], request: Result<Request>) -> u8 {
    let (launcher, host) = (Launcher::detect(), machine::host_name());
    let options = match &request {
        Ok(Request::Pattern(_, options) | Request::Suite(_, options)) => Some(options),
        _ => None,
    };
    let wants_threads = match options.and_then(|options| options.thread_level) {
        Some(level) => level == ThreadLevel::Multiple,
        None => request.as_ref().is_ok_and(|request| needs_threads(registry, request)),
    };
    TRANSPORTS
        .iter()
        .filter(|kind| request.as_ref().is_ok_and(|it| may_use(it, kind.name)))
        .for_each(|kind| (kind.prepare)());
    let (timeout, launched_rank) =
        (options.map_or(DEFAULT_TIMEOUT, |it| it.timeout), launcher.map_or(0, |it| it.rank));
    machine::steady_the_heap();
    let watchdog = Watchdog::start(timeout, launched_rank, host.clone());
    let mut control = Control::start(wants_threads, host, watchdog.control_pulse());
    if let Some(Err(error)) =
        launcher.map(|launcher| launcher.check(control.size, &Control::library()))
    {
        control.finish();
        if launched_rank == 0 {
            return complain(&error);
        }
        // Exiting first could get the copy that speaks killed before it has.
        std::thread::sleep(Duration::from_secs(2));
        return error.status();
    }
    watchdog.set_rank(control.rank);
    watchdog.enter(Some("the start".into()), Duration::ZERO);
    let status = same_everywhere(&control, words).and_then(|()| match control.agree(request)? {
        Request::Doctor => examine(&control),
        Request::Pattern(step, options) => {
            measure(&mut control, &watchdog, words, vec![*step], &options, None)
        }
        Request::Suite(suite, options) => {
            let steps = suite.steps(registry, &control.broadcast(0, || suite.text())?)?;
            measure(&mut control, &watchdog, words, steps, &options, Some(&suite))
        }
    });
    let status = status
        .unwrap_or_else(|error| if control.rank == 0 { complain(&error) } else { error.status() });
    control.barrier(|| ());
    watchdog.conclude(status);
    control.finish();
    status
}

/// A plan file is not known yet: only rank 0 has it, and sharing it takes MPI.
fn needs_threads(registry: &Registry, request: &Request) -> bool {
    match request {
        Request::Pattern(step, _) => step.needs_mpi_threads(),
        Request::Suite(suite, _) if suite.is_built_in() => suite
            .text()
            .and_then(|text| suite.steps(registry, &text))
            .is_ok_and(|steps| steps.iter().any(Step::needs_mpi_threads)),
        _ => false,
    }
}

fn may_use(request: &Request, transport: &str) -> bool {
    match request {
        Request::Pattern(step, _) => step.transports.iter().any(|(kind, _)| kind.name == transport),
        Request::Suite(..) => true,
        Request::Doctor => false,
    }
}

/// Ranks that differ would wait for each other for ever, or measure different things.
fn same_everywhere(control: &Control, words: &[String]) -> Result<()> {
    let build = key((env!("CARGO_PKG_VERSION"), buildid::build_id()));
    let own = words.get(1..).unwrap_or_default().to_vec();
    let (first_build, first) = control.broadcast(0, || (build, own.clone()));
    let (rank, host) = (control.rank, &control.host);
    control.agree(if build != first_build {
        Err(refused!("rank {rank} on {host} runs a different build from rank 0; put the same binary on every host, as scripts/deploy does"))
    } else if own != first {
        let (own, first) = (own.join(" "), first.join(" "));
        Err(refused!("rank {rank} on {host} was started with different options (`{own}`) from rank 0 (`{first}`); give all ranks the same"))
    } else {
        Ok(())
    })
}

fn examine(control: &Control) -> Result<u8> {
    let facts = control.gather(Scope::Job, &doctor::Facts::gather(&Control::library()));
    control.broadcast(0, || {
        let diagnosis = doctor::report(&facts);
        Output::stdout()
            .print(&diagnosis.to_string())
            .and_then(|()| verdict(diagnosis.has_failures()))
    })
}
