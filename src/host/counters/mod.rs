//! Linux perf events, counted over the timed samples.

mod generic;
mod perf;
mod presets;
mod selection;
#[cfg(test)]
mod tests;
pub(super) mod units;

use std::io;

use serde::{Deserialize, Serialize};

use perf::{Descriptor, Mode};
pub use selection::Selection;
use units::{Event, Part};

/// Ends the name of a reading that lacks the kernel's part because that was not permitted.
const USER_ONLY: &str = " (user only)";

/// Which of a selection's events to open. Each event belongs to exactly one scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The work of the thread that opens them.
    Thread,
    /// The host-wide units, which only one rank of a host should open.
    Host,
}

/// An event's total, or why there is none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub name: String,
    /// None for a plain count.
    pub unit: Option<String>,
    pub total: Result<f64, String>,
}

/// Open events, which count between [`start`](Self::start) and [`stop`](Self::stop).
#[derive(Debug, Default)]
pub struct Counters {
    tallies: Vec<Tally>,
    started: bool,
}

impl Counters {
    /// Starts counting, or goes on: one system call for each event and unit.
    pub fn start(&mut self) {
        self.started = true;
        self.tallies.iter_mut().for_each(|tally| tally.set_counting(true));
    }

    /// Stops counting, and keeps the counts.
    pub fn stop(&mut self) {
        self.tallies.iter_mut().for_each(|tally| tally.set_counting(false));
    }

    /// Takes what was counted since the last read; nothing if counting has not started since.
    pub fn read(&mut self) -> Vec<Reading> {
        if !std::mem::take(&mut self.started) {
            return Vec::new();
        }
        self.tallies.iter_mut().map(Tally::read).collect()
    }
}

/// Adds readings up by name. A total that lacks one of its parts is unavailable.
pub fn merge(into: &mut Vec<Reading>, from: Vec<Reading>) {
    for reading in from {
        let event = reading.name.trim_end_matches(USER_ONLY);
        let Some(sum) = into.iter_mut().find(|sum| sum.name.trim_end_matches(USER_ONLY) == event)
        else {
            into.push(reading);
            continue;
        };
        let alike = sum.name == reading.name && sum.unit == reading.unit;
        sum.total = match (&sum.total, reading.total) {
            (Err(_), _) => continue,
            (_, Err(reason)) => Err(reason),
            (Ok(total), Ok(more)) if alike => Ok(total + more),
            _ => Err("the hosts count it differently; compare them with `rankbench doctor`".into()),
        };
    }
}

/// Open descriptors, each with its scale.
type Parts = Vec<(Descriptor, f64)>;

/// All that is behind one reading.
#[derive(Debug)]
struct Tally {
    name: String,
    unit: Option<String>,
    parts: Result<Parts, String>,
}

impl Tally {
    fn open(name: &str, event: Result<Event, String>, mode: Mode) -> Self {
        let unit = event.as_ref().ok().and_then(|event| event.unit.clone());
        match event.and_then(|event| open_parts(&event.parts, mode)) {
            Ok((parts, label)) => Self { name: format!("{name}{label}"), unit, parts: Ok(parts) },
            Err(reason) => Self { name: name.into(), unit, parts: Err(reason) },
        }
    }

    fn set_counting(&mut self, counting: bool) {
        let Ok(parts) = &self.parts else { return };
        if let Err(error) = parts.iter().try_for_each(|(part, _)| part.set_counting(counting)) {
            self.parts = Err(format!("cannot be started and stopped: {error}"));
        }
    }

    fn read(&mut self) -> Reading {
        let take = |(part, scale): &mut (Descriptor, f64)| {
            let counted = part.take().map_err(|error| format!("cannot be read: {error}"))?;
            Ok(extrapolate(counted)? * *scale)
        };
        let total = self.parts.as_mut().map_err(|reason| reason.clone()).and_then(|parts| {
            // Every part is taken, even after a failure, so that none carries over.
            let totals: Vec<Result<f64, String>> = parts.iter_mut().map(take).collect();
            totals.into_iter().sum()
        });
        Reading { name: self.name.clone(), unit: self.unit.clone(), total }
    }
}

/// Opens the parts, without the kernel's share if that is all that is allowed, and labels them.
fn open_parts(parts: &[Part], mode: Mode) -> Result<(Parts, &'static str), String> {
    let any = |test: fn(&perf::Encoding) -> bool| parts.iter().any(|part| test(&part.encoding));
    let (clock, kernel_only) = (any(generic::is_clock), any(generic::happens_only_in_kernel));
    let host_wide = any(|encoding| encoding.cpu.is_some());
    if mode != Mode::All && (clock || host_wide) || mode == Mode::User && kernel_only {
        return Err("it cannot be split into user and kernel; leave out :u or :k".into());
    }
    let open = |mode| -> io::Result<Vec<_>> {
        parts.iter().map(|part| Ok((Descriptor::open(part.encoding, mode)?, part.scale))).collect()
    };
    let may_drop_kernel = mode == Mode::All && !host_wide && !kernel_only;
    let opened = match open(mode) {
        Err(denied) if may_drop_kernel && denied.kind() == io::ErrorKind::PermissionDenied => {
            match open(Mode::User) {
                Ok(parts) => Ok((parts, if clock { "" } else { USER_ONLY })),
                // Some units cannot leave the kernel out.
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => Err(denied),
                Err(error) => Err(error),
            }
        }
        opened => opened.map(|parts| (parts, "")),
    };
    opened.map_err(|error| explain(&error, host_wide))
}

fn explain(error: &io::Error, host_wide: bool) -> String {
    let level = if host_wide { 0 } else { 1 };
    match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) => {
            format!("not permitted; as root, run: sysctl kernel.perf_event_paranoid={level}")
        }
        Some(libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP) => {
            "this CPU or virtual machine does not count it".into()
        }
        Some(libc::ENOSYS) => "this kernel has no perf events".into(),
        Some(libc::EMFILE) => "it needs more open files; raise `ulimit -n`".into(),
        _ => format!("the kernel refused it: {error}"),
    }
}

/// Events take turns when there are more of them than counters; this makes up for the time out.
fn extrapolate([count, enabled, running]: [u64; 3]) -> Result<f64, String> {
    if running == 0 {
        return Err("it never got a hardware counter; ask for fewer events at once".into());
    }
    Ok(count as f64 * (enabled as f64 / running as f64))
}
